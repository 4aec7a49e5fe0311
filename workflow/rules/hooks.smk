# What happens before the first job and after the last, whether or not they succeed.

from cuvee.derivatives.status import select_unfinished
from cuvee.execution.lock import GENERATION_VARIABLE
from cuvee.execution.run_state import RunState

run_state = RunState(study, graph)
if adapter.is_main_process:
    snakemake_compat.disable_retry_on_input_error()
    adapter.force_outdated_jobs(run_state)
    os.environ[GENERATION_VARIABLE] = "0"  # until the run has acquired the lock

    envvars:
        GENERATION_VARIABLE,


def finalize_run():
    summary = run_state.finalize_run(adapter.list_failed_logs(), adapter.local_core_count)
    print(summary, file=sys.stderr)


onstart:
    if "check" in adapter.targets:
        from cuvee.execution.preflight import run_preflight

        raise SystemExit(run_preflight(study))
    try:
        run_state.start_run(adapter.list_scheduled_jobs(graph))
    except InputError as error:
        exit_with_error(error)
    if snakemake_compat.PROGRESS_VARIABLE in os.environ:
        adapter.show_progress(logger)


onsuccess:
    finalize_run()


onerror:
    finalize_run()
