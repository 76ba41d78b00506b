"""Targets as other tools spell them."""

import pytest

import tosajit
from tosajit.host.cpus import host, resolve_target

SPELLINGS = {
    ("x86_64-linux-gnu", "x86-64-v2"): "x86_64 x86-64 x86_64-pc-linux-gnu x86_64-redhat-linux amd64-unknown-linux-gnu",
    ("x86_64-linux-musl", "x86-64-v2"): "x86_64-unknown-linux-musl x86_64-alpine-linux-musl",
    ("x86_64-linux-android", "x86-64-v2"): "x86_64-linux-android x86_64-none-linux-android30",
    ("aarch64-linux-gnu", "generic"): "arm64 arm64-linux-gnu aarch64-none-linux-gnu aarch64-poky-linux",
    ("aarch64-linux-android", "generic"): "arm64-v8a aarch64-linux-android21 aarch64-unknown-linux-android",
    ("armv7-linux-gnueabihf", "cortex-a9"): "armv7 arm-linux-gnueabihf thumbv7neon-unknown-linux-gnueabihf",
    ("armv7-linux-musleabihf", "cortex-a9"): "armv7l-linux-musleabihf armv7-unknown-linux-musleabihf",
    ("armv7-linux-androideabi", "cortex-a9"): "armeabi-v7a armv7a-linux-androideabi24 arm-linux-androideabi",
    ("aarch64-apple-macos11.0", "apple-m1"): "apple-m1 aarch64-apple-darwin arm64-apple-darwin23.1.0 arm64-apple-macos",
    ("aarch64-apple-macos13.3", "apple-m1"): "arm64-apple-macosx13.3",
    ("aarch64-apple-ios14.0", "apple-a7"): "apple-a7 aarch64-apple-ios",
    ("aarch64-apple-ios14.0-simulator", "apple-m1"): "aarch64-apple-ios-sim arm64-apple-ios14.0-simulator",
    ("aarch64-apple-xros1.0", "apple-a7"): "aarch64-apple-visionos",
    ("thumbv6m-none-eabi", "cortex-m0plus"): "thumbv6m thumbv6m-none-eabi armv6m-unknown-none-eabi",
    ("thumbv7em-none-eabi", "cortex-m4"): "thumbv7em-none-eabi armv7em-none-eabi",
    ("thumbv7em-none-eabihf", "cortex-m4"): "cortex-m4 thumbv7em-unknown-none-eabihf",
    ("thumbv8.1m.main-none-eabihf", "cortex-m55"): "thumbv8.1m.main-none-eabihf armv8.1m.main-none-eabihf",
}


@pytest.mark.parametrize(("meant", "spellings"), SPELLINGS.items())
def test_each_spelling_gives_one_triple_and_its_oldest_cpu(meant, spellings):
    for spelling in spellings.split():
        target = resolve_target(spelling)
        assert (target.triple, target.cpu) == meant, spelling
        assert resolve_target(target.triple) == target


def test_the_cpu_completes_the_triple_of_gcc():
    assert resolve_target("arm-none-eabi", "cortex-m3").triple == "thumbv7m-none-eabi"
    assert resolve_target("arm-none-eabihf", "cortex-m33").triple == "thumbv8m.main-none-eabihf"


def test_the_soft_abi_leaves_the_fpu_and_helium_alone():
    hard, soft = (resolve_target(f"arm-none-{abi}", "cortex-m55") for abi in ("eabihf", "eabi"))
    assert hard.has("mve") and not soft.has("mve")
    assert "fpregs" in soft.lacks and "fpregs" not in hard.lacks


def test_this_cpu_serves_another_c_library():
    triple = f"{host().instruction_set.name}-linux-musl"
    target = resolve_target(triple, "native")
    assert (target.triple, target.features) == (triple, host().features)


@pytest.mark.parametrize(
    ("target", "cpu", "message"),
    [
        ("arm-none-eabi", None, "expected a CPU for arm-none-eabi, one of cortex-m0plus, .*; found none"),
        ("arm-none-eabi", "cortex-a9", "found 'cortex-a9'"),
        ("thumbv7m-none-eabihf", None, "expected thumbv7m-none-eabi, since thumbv7m has no FPU"),
        ("thumbv7em-none-eabihf", "cortex-m55", "one of cortex-m4, cortex-m7; found 'cortex-m55'"),
        *[
            (target, None, f"expected a target such as .*; found '{target}'")
            for target in ("", "arm64e-apple-ios", "x86_64-apple-darwin", "x86_64-linux-gnux32", "armv7a-none-eabi")
        ],
    ],
)
def test_what_cannot_be_built_is_refused(target, cpu, message):
    with pytest.raises(tosajit.Error, match=message):
        resolve_target(target, cpu)
