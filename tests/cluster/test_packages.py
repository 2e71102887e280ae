"""Using Flotilla with neither its checkout nor its build folder."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import REPOSITORY, sh

MAIN_JOB = """
flotilla generate --rows 3000 --output train.tsv >/dev/null
flotilla generate --rows 5000 --seed 1 --output test.tsv >/dev/null
flotilla train --data train.tsv --eval-data test.tsv --format criteo --model deepfm \\
  --server-num 2 --worker-num 2 --output out
flotilla predict --model-dir out --data test.tsv --keep 'label,I*,C*' --output test.parquet
flotilla evaluate --model-dir out --data test.parquet >from-parquet.json
"""

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(mine LANGUAGES CXX)
{find}
add_executable(mine click_model.cc)
target_link_libraries(mine PRIVATE flotilla::flotilla)
"""


def without_checkout(script, timeout=300):
    hide = f"mount -t tmpfs tmpfs {shlex.quote(str(REPOSITORY))}\n"
    return sh(f"unshare --mount bash -euc {shlex.quote(hide + script)}", timeout=timeout)


def expect_what_the_build_gives(summary):
    Path("built").mkdir()
    built = json.loads(sh(f"PATH='{REPOSITORY}/build/bin'\n{MAIN_JOB}", cwd="built"))
    assert json.loads(summary)["examples"] == 3000 * built["model_epoch"]
    assert json.loads(summary)["eval"] == built["eval"]


def build_setting(name):
    cache = (REPOSITORY / "build/CMakeCache.txt").read_text()
    return re.search(rf"^{name}:\w+=(.*)$", cache, re.MULTILINE)[1]


def libraries_of(file, column):
    lines = [line.split() for line in sh(f"ldd {file}").splitlines()]
    return {words[column] for words in lines if words[1] == "=>"}


def owner_of(library):
    native = sh("dpkg-architecture --query DEB_HOST_MULTIARCH").strip()
    return sh(f"dpkg-query --search '*/{native}/{Path(library).name}'").split(":")[0]


def names_in(package_list):
    return {entry.split()[0] for entry in package_list.split(",") if entry.strip()}


def names_of(package):
    return names_in(sh(f"dpkg-query --show --showformat '${{Package}},${{Provides}}' {package}"))


def build_and_run_example(find, options, flotilla="flotilla", after_configuring=""):
    Path("mine").mkdir()
    Path("mine/CMakeLists.txt").write_text(PROJECT.format(find=find))
    shutil.copy(REPOSITORY / "examples/click_model.cc", "mine")
    output = without_checkout(
        f"cmake -S mine -B mine/build -G Ninja {options} >&2\n"
        f"{after_configuring}\n"
        "cmake --build mine/build --target mine >&2\n"
        f"{flotilla} launch --server-num 2 --worker-num 2 -- mine/build/mine",
        timeout=1800,
    )
    right, tried = re.search(r"right on (\d+) of (\d+)", output).groups()
    assert int(right) > 0.7 * int(tried)


def on_bare_system(unpacked, script):
    """Runs it where there is only glibc, a shell, and the folder as "/some where"."""
    shutil.copytree(unpacked, "root/some where", symlinks=True)
    sh("mkdir root/proc root/dev root/bin root/tmp && cp /bin/sh root/bin")
    sh(
        "dpkg-query --listfiles libc6 | grep -E '/(ld-|lib)[^/]*\\.so[.0-9]*$' | "
        "xargs cp -L --parents -t root"
    )
    run = f"PATH='/some where/bin' {shutil.which('chroot')} root /bin/sh -ec {shlex.quote(script)}"
    return without_checkout(f"mount -t proc proc root/proc; mount --rbind /dev root/dev; {run}")


def test_the_archive_runs_on_a_system_that_has_only_glibc_and_a_shell(installation):
    expect_what_the_build_gives(on_bare_system(installation, MAIN_JOB))


def test_the_gpu_checks_are_small_need_only_glibc_and_fail_without_a_gpu():
    archive = REPOSITORY / "build/flotilla-gpu-checks.tar.gz"
    assert archive.stat().st_size < 60_000_000
    sh(f"tar -xf '{archive}'")
    # The tests start the command through env, which a bare system lacks.
    shutil.copy(shutil.which("env"), "flotilla-gpu-checks/bin")
    output = on_bare_system(
        "flotilla-gpu-checks", "flotilla_tests --gtest_filter='*/TestDevice:WithoutGpu.Options*'"
    )
    assert int(re.search(r"PASSED +\] (\d+) tests", output)[1]) > 10
    output = without_checkout("CUDA_VISIBLE_DEVICES= flotilla-gpu-checks/check 2>&1 || echo $?")
    assert re.fullmatch(r"flotilla: cannot use GPU 0: .*\n2\n", output)


def test_the_library_has_machine_code_for_every_generation_of_gpus(installation):
    if not shutil.which("nvcc"):
        pytest.skip("the packages were built without CUDA")
    # Each piece of machine code records the options of the assembler that made it.
    (library,) = {path.resolve() for path in installation.glob("lib/libflotilla.so*")}
    found = set(re.findall(rb"sm_(\d+)", library.read_bytes()))
    assert found >= {b"75", b"80", b"90", b"100", b"120"}


def test_the_archive_has_no_part_of_glibc_which_would_not_fit_another_systems(installation):
    glibc = {Path(path).name for path in sh("dpkg-query --listfiles libc6").splitlines()}
    bundled = {path.name for path in installation.rglob("*.so*")}
    assert "libm.so.6" in glibc and "libstdc++.so.6" in bundled
    assert glibc & bundled == set()


def test_a_project_builds_against_the_archive(installation):
    build_and_run_example(
        "find_package(flotilla 0.1 REQUIRED)", f"-DCMAKE_PREFIX_PATH={installation}"
    )
    for path in libraries_of("mine/build/mine", 2):
        assert path.startswith(str(installation)) or owner_of(path) in {
            "libc6",
            "libstdc++6",
            "libgcc-s1",
        }


def test_the_deb_depends_on_what_it_links_and_serves_a_job_and_a_project(folder):
    (package,) = (REPOSITORY / "build/packages").glob("*.deb")
    sh(f"dpkg --extract '{package}' root && dpkg --dry-run --install '{package}'")
    depends = names_in(sh(f"dpkg --field '{package}' Depends"))
    needed = re.findall(
        r"NEEDED +(\S+)", sh("objdump -p root/usr/bin/flotilla $(find root -name '*.so')")
    )
    ours = {path.name for path in Path("root").rglob("*.so*")}
    owners = [names_of(owner_of(library)) for library in set(needed) - ours]
    assert [names for names in owners if not names & depends] == []
    assert depends <= set().union(*owners)

    expect_what_the_build_gives(without_checkout(f"PATH={folder}/root/usr/bin\n{MAIN_JOB}"))
    build_and_run_example(
        "find_package(flotilla REQUIRED)",
        f"-DCMAKE_PREFIX_PATH={folder}/root/usr",
        "root/usr/bin/flotilla",
    )


def test_a_project_fetches_it_from_a_git_url(folder):
    sh(
        f"mkdir origin && git -C '{REPOSITORY}' ls-files -z --cached --others --exclude-standard | "
        f"tar -C '{REPOSITORY}' --null -T - --ignore-failed-read -c | tar -C origin -x"
    )
    sh(
        "git init -b main && git add . && "
        "git -c user.name=test -c user.email=test@localhost commit -m all",
        cwd="origin",
    )
    find = (
        "include(FetchContent)\n"
        f"FetchContent_Declare(flotilla GIT_REPOSITORY file://{folder}/origin GIT_TAG main\n"
        f'                     BINARY_DIR "{REPOSITORY}/build")\n'
        # ccache takes paths relative to the folder that the compiler runs in.
        "set(launcher ${CMAKE_CXX_COMPILER_LAUNCHER})\n"
        f'list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER env "--chdir={REPOSITORY}/build")\n'
        "FetchContent_MakeAvailable(flotilla)\n"
        "set(CMAKE_CXX_COMPILER_LAUNCHER ${launcher})"
    )
    # The fetched files are compiled at the hidden checkout's paths and with its options, so that
    # ccache has nearly all the results already.
    shared = ["CMAKE_BUILD_TYPE", "CMAKE_CXX_COMPILER_LAUNCHER", "FLOTILLA_WARNINGS_AS_ERRORS"]
    options = [f"-D{name}={build_setting(name)}" for name in shared]
    options.append(f"-DFETCHCONTENT_SOURCE_DIR_FLOTILLA={REPOSITORY}")
    reuse_results = (
        f"cp -a mine/build/_deps/flotilla-src/. '{REPOSITORY}' && rm -r '{REPOSITORY}/build'\n"
        f"cmake mine/build {shlex.join(options)} >&2"
    )
    # This is also the one build of the whole library that has no CUDA.
    build_and_run_example(find, "-DFLOTILLA_CUDA=OFF", after_configuring=reuse_results)
