#!/usr/bin/env bash
# Packages a build tree, moves the prefix, and uses it from elsewhere.
# Arguments: the build tree, the folder of the test plugins, and the compiler's flags.
set -euo pipefail
tree=$1 plugins=$2 flags=$3 app=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

echo "the tarballs hold what is installed, with the SDK and each GPU plugin apart"
cmake --install "$tree" --prefix installed >/dev/null
cpack --config "$tree/CPackConfig.cmake" -B tarballs >/dev/null
for tarball in tarballs/*.tar.gz; do
  tar -xvzf "$tarball" >"$(basename "${tarball##*-}" .tar.gz).list"
done
diff --recursive --exclude bundled installed tensoryard-*/
grep -q libtensoryard_cpu.so runtime.list
if grep -e include/ -e cmake/ -e cuda -e vulkan runtime.list; then exit 1; fi
rm -r installed
mv tensoryard-*/ "moved prefix"
tensoryard="$scratch/moved prefix/bin/tensoryard"

echo "it needs none of the system's libraries but the compiler's own"
ldd "$tensoryard" >libraries
if grep '=>' libraries | grep -vE 'moved prefix|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|asan|ubsan)\.so'; then exit 1; fi

echo "it runs, and opens no plugin in the working directory"
cp "$plugins/small/libtensoryard_acme.so" .
TENSORYARD_PLUGIN_PATH=: "$tensoryard" devices >devices
grep -q "moved prefix/lib.*/libtensoryard_cpu.so" devices
if grep acme devices; then exit 1; fi

build() {
  cmake -S "$1" -B "$2" -G Ninja -DCMAKE_PREFIX_PATH="$scratch/moved prefix" "${@:3}" \
    -DCMAKE_{C,CXX}_FLAGS="$flags -Wall -Wextra -Wno-missing-field-initializers -Werror" >/dev/null
  cmake --build "$2"
}

echo "the guide's apps in C++ and C build against the package, and run where they are shipped"
"$app/guide.sh" guide
build guide guide/build
cmake --install guide/build --prefix shipped >/dev/null
mv "moved prefix" away
for program in hello hello_c; do
  [[ $(TENSORYARD_DEVICE=cpu shipped/bin/$program) == "5 11" ]]
done
mv away "moved prefix"

echo "a project with only C builds, and its config routes an op to another plugin"
build "$app/c" c
c/app "plugin_paths = '$plugins/small'
devices = 'cpu'
log = 'error'
route = [{op = 'relu', backend = 'acme'}]" >route
grep -q "run relu on cpu, with acme" route

echo "an app always exits cleanly"
build "$app" app -DGUIDE="$scratch/guide"
for _ in {1..100}; do
  TENSORYARD_PLUGIN_PATH=$plugins/late TENSORYARD_DEVICE=late TENSORYARD_LOG=error app/app
done

"$app/plugins.sh" "$scratch/moved prefix" "$flags"

echo "with no plugin, the error lists the paths tried"
find "moved prefix" -name 'libtensoryard_*.so' -delete
if TENSORYARD_PLUGIN_PATH=$scratch/app "$tensoryard" devices 2>error; then exit 1; fi
grep -q "no usable plugin.*$scratch/app, .*moved prefix/lib" error
