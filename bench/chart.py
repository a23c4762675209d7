"""Draws the table of `linear` from `./dev bench` as an SVG: python3 -m bench.chart < table.md."""

import sys

SERIES = {"fast": "#0b5fa5", "default": "#6fb1e0", "ggml": "#e08a2e"}
BAR, PANEL, LEFT, TOP = 9, 165, 60, 60
BAND = BAR * (len(SERIES) + 1)


def read_table(lines: list[str]) -> list[dict[str, str]]:
    """The rows for quantized formats."""
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    header = next(each for each in cells if each[:2] == ["format", "M"])
    rows = [dict(zip(header, each, strict=True)) for each in cells if len(each) == len(header)]
    return [each for each in rows if each["M"].isdigit() and each["fast"]]


def text(x: float, y: float, words: str, size: int = 12) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" font-size="{size}">{words}</text>'


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{BAR - 1}" fill="{colour}"/>'


def main() -> None:
    rows = read_table(sys.stdin.readlines())
    formats = list(dict.fromkeys(each["format"] for each in rows))
    heights = list(dict.fromkeys(each["M"] for each in rows))
    width, height = LEFT + PANEL * len(heights), TOP + BAND * len(formats)
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"', end=" ")
    print('font-family="sans-serif"><rect width="100%" height="100%" fill="white"/>')
    for index, (name, colour) in enumerate(SERIES.items()):
        print(bar(LEFT + 110 * index, 12, 20, colour), text(LEFT + 110 * index + 26, 20, name))
    for index, name in enumerate(formats):
        print(text(8, TOP + BAND * index + 2 * BAR, name))
    for panel, m in enumerate(heights):
        left = LEFT + PANEL * panel
        shown = [each for each in rows if each["M"] == m]
        scale = (PANEL - 40) / max(float(each[name]) for each in shown for name in SERIES)
        print(text(left, TOP - 12, f"M = {m}, {'GB/s' if m == '1' else 'Gop/s'}"))
        for each in shown:
            for index, (name, colour) in enumerate(SERIES.items()):
                top = TOP + BAND * formats.index(each["format"]) + BAR * index
                length = scale * float(each[name])
                print(
                    bar(left, top, length, colour), text(left + length + 3, top + 8, each[name], 9)
                )
    print("</svg>")


if __name__ == "__main__":
    main()
