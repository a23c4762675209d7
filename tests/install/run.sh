#!/usr/bin/env bash
# Installs a build tree, moves the prefix, and uses it from elsewhere.
# Arguments: the build tree, the folder of the test plugins, and the compiler's flags.
set -euo pipefail
tree=$1 plugins=$2 flags=$3 app=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

cmake --install "$tree" --prefix first >/dev/null
mv first "moved prefix"
tensoryard="$scratch/moved prefix/bin/tensoryard"

echo "it runs, and opens no plugin in the working directory"
cp "$plugins/small/libtensoryard_acme.so" .
TENSORYARD_PLUGIN_PATH=: "$tensoryard" devices >devices
grep -q "moved prefix/lib.*/libtensoryard_cpu.so" devices
if grep acme devices; then exit 1; fi

echo "an app builds against the package, and always exits cleanly"
cmake -S "$app" -B app -DCMAKE_PREFIX_PATH="$scratch/moved prefix" -DCMAKE_CXX_FLAGS="$flags" >/dev/null
cmake --build app >/dev/null
for _ in {1..100}; do
  TENSORYARD_PLUGIN_PATH=$plugins/late TENSORYARD_DEVICE=late TENSORYARD_LOG=error app/app
done

echo "with no plugin, the error lists the paths tried"
find "moved prefix" -name 'libtensoryard_*.so' -delete
if TENSORYARD_PLUGIN_PATH=$scratch/app "$tensoryard" devices 2>error; then exit 1; fi
grep -q "no usable plugin.*$scratch/app, .*moved prefix/lib" error
