"""Running studies: find the missing runs, have them trained and measured, and write the reports."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from keras_pong.errors import PongError, SettingError, suggest_name
from keras_pong.extras import require_extra
from keras_pong.plotting import published_runs
from keras_pong.storage import files
from keras_pong.studies import hashes, pages, study_file, summary
from keras_pong.studies.executor import Executor
from keras_pong.studies.jobs import Job, read_record
from keras_pong.studies.local import LocalExecutor
from keras_pong.studies.options import StudyOptions
from keras_pong.studies.plan import Plan
from keras_pong.studies.progress import ProgressPrinter
from keras_pong.studies.records import DATA_FILE_NAME, StudyData
from keras_pong.studies.report import Report
from keras_pong.studies.study import Study
from keras_pong.studies.study_directory import StudyDirectory
from keras_pong.studies.tables import locate_errors
from keras_pong.training import memory

MAX_ERROR_LENGTH = 300
PUBLISHED_DIRECTORY = hashes.PACKAGE_DIRECTORY.resolve().parent / "results"  # in a checkout


def run_study(
    name: str | Path, *, learner: Any = None, network: Any = None, **options: Any
) -> Report:
    """`options` are those of `StudyOptions`. `study_file.load_study` describes the others."""
    return run_studies([name], StudyOptions(**options), learner, network)[0]


def run_studies(
    names: Sequence[str | Path], options: StudyOptions, learner: Any = None, network: Any = None
) -> list[Report]:
    """Train the named studies, or with `options.redraw` only rebuild their reports."""
    loaded = [
        study_file.load_study(
            name, options.quick, import_code=not options.redraw, learner=learner, network=network
        )
        for name in names
    ]
    studies = list({(study.name, study.text): study for study in loaded}.values())
    if len({study.name.lower() for study in studies}) < len(studies):
        raise PongError("two of these studies have the same file name; rename one")
    return (_redraw_studies if options.redraw else _train_studies)(studies, options)


def make_executor(jobs: Sequence[Job], options: StudyOptions) -> Executor:
    if not options.scheduler:
        return LocalExecutor(jobs, options.store, options.workers)
    from keras_pong.studies.cluster import DaskExecutor

    return DaskExecutor(jobs, options.store, options.scheduler)


def _train_studies(studies: Sequence[Study], options: StudyOptions) -> list[Report]:
    if options.scheduler:
        require_extra("distributed", "cluster")
    if options.backend:
        studies = [study.replace_backend(options.backend) for study in studies]
    arm_names = list(dict.fromkeys(name for study in studies for name in study.arms))
    for name in set(options.arms) - set(arm_names):
        hint = suggest_name(name, arm_names) or f"; there are: {', '.join(arm_names)}"
        raise SettingError("arms", name, "{field} has the unknown arm {value!r}{hint}", hint=hint)
    source_hashes = hashes.compute_source_hashes()
    plans = [Plan(study, options.out, source_hashes, options.extend) for study in studies]
    for plan in plans:
        plan.directory.check_writable()
        plan.collect_records(options.store)
        _print_unused_count(plan.report, plan.directory.data)
    jobs = _select_jobs(plans, options)
    for path in options.out, options.store:  # so that an unwritable path fails before training
        path.mkdir(parents=True, exist_ok=True)
    try:
        if jobs:
            _run_jobs(make_executor(jobs, options), plans)
    except KeyboardInterrupt:
        print("The same command resumes from here.", flush=True)
        raise
    finally:
        for plan in plans:
            plan.collect_records(options.store)
            plan.write_data()
        for plan in (plan for plan in plans if plan.report.records):
            plan.directory.write_report(plan.report)
        _write_index(options.out)
    return [plan.report for plan in plans]


def _redraw_studies(studies: Sequence[Study], options: StudyOptions) -> list[Report]:
    """From data.json alone. With no `studies`, all that `options.out` has."""
    if not options.out.is_dir():
        raise PongError(f"there is nothing to redraw: the directory {options.out} does not exist")
    directories = [StudyDirectory(study, options.out) for study in studies]
    pairs = [(directory, directory.read_report()) for directory in directories]
    pairs = pairs or _read_reports(options.out, options.quick)
    for directory, _ in pairs:
        if directory.data.runs:
            directory.check_writable()
    for directory, report in pairs:
        _print_unused_count(report, directory.data)
        if report.records:
            directory.write_report(report)
    _write_index(options.out)
    return [report for _, report in pairs]


def _print_unused_count(report: Report, data: StudyData) -> None:
    used_keys = {record.key for record in report.records.values()}
    if count := len({record.key for record in data.runs} - used_keys):
        print(
            f"{report.study.directory_name}: leaving out {count} stored runs with other code, "
            f"settings or seeds. They stay in {DATA_FILE_NAME}."
        )


def _select_jobs(plans: Sequence[Plan], options: StudyOptions) -> list[Job]:
    """One job for each incomplete run, however many arms and studies share it."""
    jobs: dict[str, Job] = {}
    keys = set()
    for plan in plans:
        for arm, seed in plan.study.trials:
            is_selected = seed in plan.study.seeds[: options.seed_count]
            if not is_selected or (options.arms and arm not in options.arms):
                continue
            if plan.is_complete((arm, seed)):
                keys.add(plan.report.records[arm, seed].key)
            else:
                job, config = plan.jobs[arm, seed], plan.study.arms[arm].config
                keys.add(job.key)
                jobs.setdefault(job.key, job).measures.extend(plan.study.measures.values())
                if config and not options.scheduler:
                    with locate_errors(f"{plan.study.name}: arm {arm!r}"):
                        memory.check_memory(config)
    names = ", ".join(plan.study.directory_name for plan in plans)
    print(f"{names}: {len(keys)} runs, of which {len(keys) - len(jobs)} are done.", flush=True)
    return list(jobs.values())


def _run_jobs(executor: Executor, plans: Sequence[Plan]) -> None:
    print(executor.describe_workers(), flush=True)
    progress = ProgressPrinter(executor.jobs, executor.store)
    with closing(executor.run_jobs()) as results:
        for result in results:
            if result is None:
                progress.print_if_due()
                continue
            job, error = result
            record = read_record(job, executor.store)
            failure = None if record and error is None else _describe_error(error)
            progress.print_result(
                job, record.outcome if record and not failure else f"failed: {failure}"
            )
            for plan in plans:
                if labels := [each.label for each in plan.jobs.values() if each.key == job.key]:
                    plan.report.failures += [f"{label}: {failure}" for label in labels if failure]
                    plan.collect_records(executor.store, job.key)
                    plan.write_data()


def _describe_error(error: BaseException | None) -> str:
    if error is None:
        return "the worker returned no readable record; give every worker the same keras-pong"
    text = " ".join(str(error).split())[:MAX_ERROR_LENGTH]
    return text if isinstance(error, PongError) else f"{type(error).__name__}: {text}"


def _write_index(out: Path) -> None:
    path, reports = out / pages.PAGE_NAME, [report for _, report in _read_reports(out)]
    text = files.read_text(path) if path.is_file() else "# Results\n"
    if not (out / summary.SUMMARY_FILE_NAME).is_file():
        files.write_text(path, pages.format_index(text, reports))
        return
    files.write_text(path, pages.replace_generated_text(text, summary.write_summary(out, reports)))
    if out.resolve() == PUBLISHED_DIRECTORY:  # an installed package has no results/ to plot from
        published = (report for report in reports if report.records and report.study.is_shipped)
        published_runs.write_published_arms({r.study.name: r.get_logs() for r in published})


def _read_reports(out: Path, quick: bool = False) -> list[tuple[StudyDirectory, Report]]:
    """The user's studies, from their copies, and then the project's. No code is imported."""
    shipped_names = study_file.list_shipped_names()
    copies = [
        path
        for path in sorted(out.glob("*/*.toml"))
        if path.parent.name == path.stem + "-quick" * quick
        and path.with_name(DATA_FILE_NAME).is_file()
        and path.stem not in shipped_names
    ]
    pairs = []
    sources: list[Path | Study] = [*copies, *study_file.load_shipped_studies(quick)]
    for source in sources:
        try:
            study = (
                source
                if isinstance(source, Study)
                else study_file.load_study(source, quick, import_code=False)
            )
            directory = StudyDirectory(study, out)
            pairs.append((directory, directory.read_report()))
        except PongError as error:  # one damaged study must not block the others
            print(f"Leaving out {error}")
    return pairs
