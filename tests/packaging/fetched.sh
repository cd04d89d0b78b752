#!/usr/bin/env bash
# Builds and runs the C example with the library from FetchContent and a local git URL.
# Usage: fetched.sh SOURCE BUILD [arguments of cmake]
set -euxo pipefail
source=$1 build=$2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir shears app
cp -r "$source"/{CMakeLists.txt,kernels,models,runtime,tools} shears
git -C shears init --quiet --initial-branch main
git -C shears add .
git -C shears -c user.name=test -c user.email= commit --quiet --message "The working tree"

cp "$source/examples/generate.c" app
cat >app/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.22)
project(app LANGUAGES C)
include(FetchContent)
FetchContent_Declare(shears GIT_REPOSITORY file://$work/shears GIT_TAG main)
FetchContent_MakeAvailable(shears)
add_executable(generate generate.c)
target_link_libraries(generate PRIVATE shears::static)
END
cmake -S app -B out -G Ninja -DCMAKE_BUILD_TYPE=Release -DSHEARS_WERROR=ON "${@:3}"
cmake --build out

objects=$(find out -path '*/isa/*.o' -printf '%p;')
cmake -DNM=nm -DOBJECTS="${objects%;}" -P "$source/tests/kernels/isa_symbols.cmake"
if [[ $* == *OPENMP=OFF* ]]; then
  [[ $(nm --undefined-only out/generate) != *@(omp_|pcre2_jit|__cxa_throw)* ]]
fi
out/generate "$build/tests/tiny.gguf" hello >text
"$build/examples/generate" "$build/tests/tiny.gguf" hello | cmp - text
