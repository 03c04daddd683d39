"""The main loop of a job, which is the same in a single process and on every rank."""

import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from mcmcmc.errors import InputError
from mcmcmc.jit import get_toolchain_id, set_compile_listener
from mcmcmc.run.communicator import Communicator
from mcmcmc.run.coordinator import BatchRequest, BatchResult, Coordinator
from mcmcmc.run.display import Display, TeeDisplay
from mcmcmc.run.job import Job, Outcome
from mcmcmc.run.output_directory import OutputDirectory, open_output_directory
from mcmcmc.run.placement import Host, Placement, RankAssignment, choose_placement
from mcmcmc.run.resources import get_memory_limit, get_process_memory_limit
from mcmcmc.run.resume_checks import adopt_stored_choices
from mcmcmc.run.signals import StopRequest
from mcmcmc.sampler.ensemble import Ensemble, build_ensembles
from mcmcmc.sampler.plan import make_plan
from mcmcmc.spec.analysis import Analysis
from mcmcmc.store.migration.checkpoints import migrate_checkpoint
from mcmcmc.store.records import Checkpoint


def run_job(load_job: Callable[[], Job], world: Communicator, display: Display, stop: StopRequest) -> Outcome:
    """Run a job until it finishes or `stop` is set. All ranks of `world` call this, and return the same outcome.

    Only rank 0 calls `load_job`, accesses the output directory and writes to `display`.
    """
    hosts = world.gather(Host(socket.gethostname(), get_memory_limit(), get_toolchain_id(), get_process_memory_limit()))
    with ExitStack() as stack:
        root_rank = _RootRank(load_job, hosts, TeeDisplay(display), stack)
        analysis_or_outcome = world.call_on_root(root_rank.open_job)
        if isinstance(analysis_or_outcome, Outcome):
            return analysis_or_outcome
        assignment, checkpoints = world.scatter(root_rank.list_assignments())
        active_ranks = world.split(assignment is not None)
        if assignment:
            run_group = active_ranks.split(assignment.runs.start)
            run_communicator, shard_communicator = (
                run_group.split(assignment.shard_index),
                run_group.split(assignment.chains.start),
            )
            ensembles = _build_local_ensembles(
                analysis_or_outcome,
                assignment,
                run_communicator,
                shard_communicator,
                checkpoints,
                root_rank.display if world.rank == 0 else None,
                stop,
            )
            checkpoints.clear()
            results = active_ranks.gather(BatchResult(stop.is_set))
            while request := active_ranks.call_on_root(partial(root_rank.make_next_request, results)):
                results = active_ranks.gather(_execute_request(request, ensembles, run_group, stop))
        return world.call_on_root(lambda: root_rank.outcome)


class _RootRank:
    """The tasks of rank 0 other than sampling. Every rank has an instance, but only rank 0 does any work in it."""

    output: OutputDirectory
    outcome: Outcome

    def __init__(self, load_job: Callable[[], Job], hosts: list[Host], display: TeeDisplay, stack: ExitStack) -> None:
        self._load_job, self._hosts, self.display, self._stack = load_job, hosts, display, stack
        self._assignments: list[RankAssignment] = []
        self._checkpoints: dict[int, Checkpoint] = {}
        self._coordinator: Coordinator | None = None
        self._startup_messages: list[str] = []

    def open_job(self) -> Analysis | Outcome:
        """Load and validate the job, then lock its output directory.

        Returns the analysis to sample, or the outcome if no more samples are needed.
        """
        job = self._load_job()
        analysis = adopt_stored_choices(job)
        plan = make_plan(analysis)
        placement = choose_placement(plan, job.settings.runs, self._hosts)
        self._assignments = placement.assign_ranks(job.settings.runs, plan.chains)
        output = self._stack.enter_context(open_output_directory(job, analysis, plan, self.display))
        if isinstance(output, Outcome):
            return output
        self.output, stored_checkpoints = output, output.load_checkpoint()
        lengths = output.metadata.swap_interval, output.progress.stages[0].end
        analysis = replace(analysis, seed=output.job.settings.seed or 0, round_and_warmup_lengths=lengths)
        plan = replace(plan, swap_interval=lengths[0], warmup=lengths[1])
        self._checkpoints = {
            run: migrate_checkpoint(stored_checkpoints[run], analysis, plan) for run in stored_checkpoints
        }
        self._startup_messages = list(self._describe_job(analysis, placement))
        for message in self._startup_messages:
            self.display.write_message(message)
        return analysis

    def list_assignments(self) -> list[tuple[RankAssignment | None, dict[int, Checkpoint]]]:
        """Return each rank's assignment, or None if it is idle, with the checkpoints of its runs by run index."""
        assignments = [*self._assignments, *[None] * (len(self._hosts) - len(self._assignments))]
        checkpoints, self._checkpoints = self._checkpoints, {}
        return [
            (assignment, {run: checkpoints[run] for run in assignment.runs} if assignment and checkpoints else {})
            for assignment in assignments
        ]

    def make_next_request(self, results: list[BatchResult]) -> BatchRequest | None:
        """Pass all ranks' `results` to the coordinator. Return its request, or set `outcome` and return None."""
        if not self._coordinator:
            # The first results show that every rank has built its chains.
            self.output.start()
            for message in self._startup_messages:
                self.display.log.write_message(message)
            self._coordinator = Coordinator(self.output, self.display)
        request_or_outcome = self._coordinator.make_next_request(results)
        if isinstance(request_or_outcome, BatchRequest):
            return request_or_outcome
        self.outcome = request_or_outcome
        return None

    def _describe_job(self, analysis: Analysis, placement: Placement) -> Iterator[str]:
        """Yield the messages shown at the start of the job."""
        job, metadata, generation = self.output.job, self.output.metadata, self.output.progress.generation
        rank_count, idle_count = len(self._hosts), len(self._hosts) - placement.rank_count
        are_runs_divided = placement.rank_count > placement.run_group_count
        division = f", dividing {placement.describe_division()}" if are_runs_divided else ""
        yield (
            f"{job.data_file}: {len(analysis.alignment.taxa)} taxa, {job.alignment.site_count:,} sites. "
            f"Seed {job.settings.seed}. {_format_count(metadata.runs, 'run')} of "
            f"{_format_count(metadata.chains, 'chain')} on {_format_count(rank_count, 'rank')}{division}."
        )
        if analysis.engine == "sparse":
            yield "The sparse engine samples the mutations of these sequences explicitly."
        yield from analysis.alignment.notices
        if idle_count:
            yield f"More ranks would not speed up this analysis, so {_format_count(idle_count, 'rank')} will be idle."
        if generation:
            yield f"Resuming from generation {generation:,}."


def _build_local_ensembles(
    analysis: Analysis,
    assignment: RankAssignment,
    run_communicator: Communicator,
    shard_communicator: Communicator,
    checkpoints: dict[int, Checkpoint],
    display: TeeDisplay | None,
    stop: StopRequest,
) -> dict[int, Ensemble]:
    """Build the chains of `assignment`, restoring any `checkpoints`, and return their ensembles by run index.

    `run_communicator` connects the ranks that have the same runs and site shard but different chains.
    `shard_communicator` connects the ranks that have different site shards of the same chains.
    """

    def announce_compilation() -> None:
        if display:
            display.write_message("Compiling for this processor, which can take two minutes. The result is cached.")

    set_compile_listener(announce_compilation)
    try:
        stop.set_immediate(True)
        local_chains = dict.fromkeys(assignment.runs, assignment.chains)
        return build_ensembles(
            analysis,
            local_chains,
            run_communicator if run_communicator.size > 1 else None,
            checkpoints or None,
            shard_communicator.make_site_shard(),
        )
    except MemoryError:
        raise InputError(
            "There is not enough memory for the chains, and nothing was changed. Use fewer --runs or --chains, or "
            "more memory. `mcmcmc check` estimates the memory required."
        ) from None
    finally:
        set_compile_listener(lambda: None)
        stop.set_immediate(False)


def _execute_request(
    request: BatchRequest, ensembles: Mapping[int, Ensemble], run_group: Communicator, stop: StopRequest
) -> BatchResult:
    """Advance or checkpoint `ensembles` as `request` specifies. `run_group` is all ranks that have the same runs."""
    result = BatchResult(is_stop_requested=False)
    for run, ensemble in ensembles.items():
        if request.should_checkpoint:
            result.checkpoints[run], result.statistics[run] = ensemble.make_checkpoint(), ensemble.get_statistics()
            continue
        ensemble.set_stage(request.stage)
        draws = ensemble.advance_to(request.end_generation, request.sample_interval, with_warmup=True)
        if len(draws.generations):
            result.draws[run] = draws
    # All ranks of a run group have the same results, so only its first rank sends them.
    result = result if run_group.rank == 0 else BatchResult(is_stop_requested=False)
    result.is_stop_requested = stop.is_set
    return result


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
