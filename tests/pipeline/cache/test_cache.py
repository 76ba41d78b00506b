"""The disk cache."""

import os
import pwd
import shutil
import signal
from dataclasses import fields

import numpy as np
import pytest
from models import Model
from reference import assert_same, litert, random
from samples import counter, dense, run_python, start_python

import tosajit
from tosajit.cache import disk as cache
from tosajit.compiler import driver

X = np.ones((1, 8), np.int8)
ANSWER = str(litert(dense())(X)[0])
RUN = "import sys, numpy, tosajit; print(tosajit.compile(sys.argv[1])(numpy.ones((1, 8), 'i1'))[0])"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "m.tflite").write_bytes(dense())
    return tmp_path / "m.tflite"


@pytest.fixture
def builds(monkeypatch):
    """Gains an item for each real compilation."""
    found, build = [], driver.build
    monkeypatch.setattr(driver, "build", lambda *arguments: found.append(arguments) or build(*arguments))
    return found


def programs(folder):
    return [entry for entry in folder.glob("*.entry") if b'"Program"' in entry.read_bytes()]


def assert_runs(**options):
    assert str(tosajit.compile(dense(), **options)(X)[0]) == ANSWER


def test_a_hit_imports_no_mlir(path):
    tosajit.Interpreter(path).allocate_tensors()
    interpret = "i = tosajit.Interpreter(sys.argv[1]); i.allocate_tensors(); i.invoke(); i.get_output_details()"
    imported = "print({'mlir', 'tflite', 'rich'} & sys.modules.keys())"
    assert run_python(f"{RUN}; {interpret}; {imported}", path) == f"{ANSWER}\nset()"


def test_a_hit_is_the_same_program(builds):
    built, _, found = (tosajit.compile(counter(), cache=cached)._program for cached in (False, True, True))
    assert len(builds) == 2
    for field in fields(built):
        ours, theirs = getattr(found, field.name), getattr(built, field.name)
        assert type(ours) is type(theirs), field.name
        np.testing.assert_equal(ours, theirs, field.name)


def test_large_weights_are_mapped_and_outlive_their_entry(folder):
    m, x = Model(), random((1, 512))
    content = m.build(m.add("FULLY_CONNECTED", m.input(x.shape), random((600, 512)), None))
    tosajit.compile(content)
    model = tosajit.compile(content)
    shutil.rmtree(folder)
    block = max(model._program.weights, key=len)
    assert not block.flags.writeable and block.ctypes.data % 64 == 0
    assert_same(model(x), litert(content)(x))


def test_whatever_shapes_the_code_is_in_the_key(builds, monkeypatch):
    variants = [{}, {"opt_level": 0}, {"threads": 2}, {"input_shapes": {0: (2, 8)}}]
    for options in variants * 2:
        tosajit.compile(dense(), **options)
    tosajit.compile(dense(seed=1))
    monkeypatch.setattr(cache, "_compiler", lambda: "another release")
    assert_runs()
    assert len(builds) == len(variants) + 2
    monkeypatch.setattr(tosajit.limits, "rank", 1)
    with pytest.raises(tosajit.Error, match="limit"):
        tosajit.compile(dense())


def test_it_can_be_turned_off(folder):
    assert_runs(cache=False)
    tosajit.Interpreter(model_content=dense(), cache=False).allocate_tensors()
    assert not folder.exists()


def test_a_hit_still_dumps(tmp_path):
    assert_runs()
    assert_runs(dump_dir=tmp_path / "dump")
    assert len(list((tmp_path / "dump").iterdir())) == 7


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:35], lambda b: b[:-1], lambda b: b[:-999] + bytes([b[-999] ^ 1]) + b[-998:]],
    ids=["empty", "header only", "truncated", "one bit"],
)
def test_a_damaged_entry_is_rebuilt(damage, folder, builds):
    assert_runs()
    (entry,) = programs(folder)
    entry.write_bytes(damage(entry.read_bytes()))
    assert_runs(), assert_runs()
    assert len(builds) == 2


def test_an_entry_under_another_name_is_not_used(folder):
    assert_runs()
    (entry,) = programs(folder)
    tosajit.compile(dense(seed=1))
    (other,) = set(programs(folder)) - {entry}
    other.replace(entry)
    assert_runs()


def test_it_is_private(folder, builds, monkeypatch):
    monkeypatch.setattr(cache, "_ROOT", -1)  # whoever runs the tests is an ordinary user
    assert_runs()
    (entry,) = programs(folder)
    assert (folder.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == (0o700, 0o600)
    entry.chmod(0o666), folder.chmod(0o777)
    with pytest.warns(UserWarning, match="other users can write to it"):
        assert_runs()
    assert len(builds) == 2


@pytest.mark.parametrize(("umask", "modes"), [(0o022, (0o755, 0o644)), (0, (0o755, 0o644)), (0o077, (0o700, 0o600))])
@pytest.mark.filterwarnings("error")
def test_what_root_stored_serves_other_users(umask, modes, folder, builds, monkeypatch):
    root = os.geteuid()
    monkeypatch.setattr(cache, "_ROOT", root)
    before = os.umask(umask)
    assert_runs()
    os.umask(before)
    (entry,) = programs(folder)
    assert (folder.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == modes
    monkeypatch.setattr(os, "geteuid", lambda: root + 1)
    assert_runs()
    assert len(builds) == 1
    entry.chmod(0o664)
    assert_runs()
    assert len(builds) == 2


def test_what_root_stores_in_its_home_is_private(folder, monkeypatch):
    monkeypatch.setattr(cache, "_ROOT", os.geteuid())
    monkeypatch.setattr(pwd, "getpwnam", lambda name: pwd.struct_passwd((name, "", 0, 0, "", str(folder.parent), "")))
    assert_runs()
    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [0o700, 0o600, 0o600]


def test_what_another_user_stored_or_linked_is_not_read(folder, builds, monkeypatch):
    assert_runs()
    (entry,) = programs(folder)
    entry.symlink_to(entry.rename(folder / "elsewhere"))
    assert_runs()
    assert len(builds) == 2
    monkeypatch.setattr(cache, "_ROOT", -1)
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.warns(UserWarning, match="other users can write to it"):
        assert_runs()
    assert len(builds) == 3


@pytest.mark.parametrize("chosen", ["", "~/cache"])
def test_a_user_without_a_home(chosen, tmp_path, monkeypatch):
    monkeypatch.setenv("TOSAJIT_CACHE_DIR", chosen)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    monkeypatch.chdir(tmp_path)
    assert_runs()
    tosajit.Interpreter(model_content=dense()).allocate_tensors()
    assert not list(tmp_path.iterdir())


def test_it_is_bounded_and_removes_only_its_own_files(folder, builds, monkeypatch):
    tosajit.compile(dense(seed=0)), tosajit.compile(dense(seed=1))
    sizes = [entry.stat().st_size for entry in folder.iterdir()]
    (folder / "thesis.entry").write_bytes(bytes(100_000))
    for file in folder.iterdir():
        os.utime(file, (0, 0))
    monkeypatch.setenv("TOSAJIT_CACHE_BYTES", str(sum(sizes) + min(sizes) // 2))
    for seed in (0, 2, 0, 2):
        tosajit.compile(dense(seed))
    assert (len(builds), len(programs(folder))) == (3, 2) and (folder / "thesis.entry").exists()


def test_the_number_of_files_is_bounded(folder, monkeypatch):
    monkeypatch.setattr(cache, "_MOST_FILES", 3)
    for seed in range(5):
        tosajit.compile(dense(seed))
    assert len(list(folder.iterdir())) == 3


def test_eight_processes_at_once(path, folder):
    together = "import sys, tosajit.compiler.driver; print(flush=True); sys.stdin.read(); "
    release, hold = os.pipe()
    processes = [start_python(together + RUN, path, stdin=release) for _ in range(8)]
    for process in processes:
        process.stdout.readline()
    os.close(hold), os.close(release)
    assert [process.communicate()[0].strip() for process in processes] == [ANSWER] * 8
    assert [entry.suffix for entry in folder.iterdir()] == [".entry"] * 2


# A limit on the size of files stops a real write part of the way through: by a signal, or else with an error.
SMALL_FILES = """
import resource, signal, sys, tosajit.compiler.driver
sys.dont_write_bytecode = True
signal.signal(signal.SIGXFSZ, signal.{})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
"""


def test_a_writer_that_is_killed(path, folder):
    writer = start_python(SMALL_FILES.format("SIG_DFL") + RUN, path)
    writer.communicate()
    (draft,) = folder.iterdir()
    assert (writer.returncode, draft.stat().st_size) == (-signal.SIGXFSZ, 500)
    os.utime(draft, (0, 0))
    assert_runs()
    assert [entry.suffix for entry in folder.iterdir()] == [".entry"] * 2


def test_a_full_disk(path, folder):
    assert run_python(SMALL_FILES.format("SIG_IGN") + RUN, path) == ANSWER
    assert not list(folder.iterdir())


def test_a_read_only_folder(folder, builds, monkeypatch):
    def refuse(*arguments):
        raise OSError(30, "Read-only file system")

    assert_runs()
    for call in ("utime", "unlink"):  # permissions would not stop root
        monkeypatch.setattr(os, call, refuse)
    real_open = os.open
    monkeypatch.setattr(os, "open", lambda path, flags, *_: (refuse if flags & os.O_CREAT else real_open)(path, flags))
    assert_runs(), assert_runs(opt_level=0)
    monkeypatch.undo()
    assert (len(builds), len(programs(folder))) == (2, 1)


def test_a_file_in_the_folders_place(folder):
    folder.write_text("mine")
    assert_runs()
    assert folder.read_text() == "mine"
