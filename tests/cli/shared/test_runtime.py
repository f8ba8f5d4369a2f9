KILLED_WHILE_WRITING = """
import os, pathlib, warnings
del os.environ["JAX_COMPILATION_CACHE_DIR"]
import jax
from cll_jax.cli.shared.runtime import start_jax

def command():
    jax.clear_caches()
    jax.config.update("jax_compilation_cache_dir", None)
    start_jax()
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    assert jax.lax.neg(1.0) + 1.0 == 0

warnings.filterwarnings("error", message=".*compilation cache")
command()
folder = pathlib.Path("compiled")
(entry,), (other,) = folder.glob("jit_neg*-cache"), folder.glob("jit_add*-cache")
written = other.stat().st_mtime_ns
entry.write_bytes(entry.read_bytes()[:100])
next(folder.glob("jit_neg*-atime")).unlink()
command()
assert entry.stat().st_size > 100 and other.stat().st_mtime_ns == written
"""


def test_a_half_written_program_is_compiled_again_and_the_others_are_kept(spawn, tmp_path):
    process = spawn("-c", KILLED_WHILE_WRITING, env={"CLL_JAX_CACHE": str(tmp_path)})
    _, errors = process.communicate(timeout=200)
    assert process.returncode == 0, errors
