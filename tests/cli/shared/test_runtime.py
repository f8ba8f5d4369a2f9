KILLED_WHILE_WRITING = """
import os, pathlib, sys
del os.environ["JAX_COMPILATION_CACHE_DIR"]
import jax
from cll_jax.cli.main import guarded
from cll_jax.cli.shared.runtime import start_jax

def command(arguments):
    jax.clear_caches()
    start_jax()
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    assert jax.lax.neg(1.0) + 1.0 == 0

guarded(command, [])
folder = pathlib.Path("compiled")
(entry,) = folder.glob("jit_neg*-cache")
entry.write_bytes(entry.read_bytes()[:100])
next(folder.glob("jit_neg*-atime")).unlink()
sys.exit(guarded(command, []))
"""


def test_a_half_written_program_is_compiled_again_and_the_warning_has_a_remedy(spawn, tmp_path):
    process = spawn("-c", KILLED_WHILE_WRITING, env={"CLL_JAX_CACHE": str(tmp_path)})
    _, errors = process.communicate(timeout=200)
    assert process.returncode == 0, errors
    assert errors.count("warning: ") == 1 and f"safe to delete {tmp_path / 'compiled'}." in errors
