"""Construction of a `TimeTree` from an analysis."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcmcmc.jit.arrays import Floats, Indices
from mcmcmc.models.clocks.catalogue import get_clock
from mcmcmc.models.clocks.heating import get_tilt_exponent
from mcmcmc.models.densities import make_density
from mcmcmc.models.parameters import ParameterLayout, Parameters
from mcmcmc.models.time.lineage_integral import make_lineage_integral
from mcmcmc.models.time.prior_cache import fill_sample, finalize_time_tree, update_log_prior
from mcmcmc.models.time.time_tree import NO_INDEX, STRICT, EpochParameter, ScaledPrior, ScaleFactor, TimeTree
from mcmcmc.models.tree_priors.catalogue import get_tree_prior
from mcmcmc.models.tree_priors.kernel import return_zero_for_node
from mcmcmc.samples import Column
from mcmcmc.spec.analysis import Analysis, Clade, Distribution, Parameter, Scaling, TimeModel
from mcmcmc.tree.tree import Tree


def get_time_model(analysis: Analysis) -> TimeModel:
    assert analysis.time is not None
    return analysis.time


def list_distinct_clades(analysis: Analysis) -> list[Clade]:
    """Return the distinct constraints on inner nodes. Clade i has the constraint index i + 1; other nodes have 0."""
    clades: dict[frozenset[int], Clade] = {}
    for clade in analysis.constraints:
        if len(clade.taxa) > 1 and (clade.taxa not in clades or clade.age):
            clades[clade.taxa] = clade
    return list(clades.values())


def list_age_priors(analysis: Analysis) -> list[Distribution | None]:
    """Return the age priors by taxon and then by constraint index. A clade of all taxa overrides the root's prior."""
    time, taxon_count = get_time_model(analysis), len(analysis.alignment.taxa)
    clade_priors = [
        clade.age or (time.root_age if len(clade.taxa) == taxon_count else None)
        for clade in list_distinct_clades(analysis)
    ]
    return [*time.tip_ages, time.root_age, *clade_priors]


def _find_calibrated_constraints(analysis: Analysis) -> Indices:
    """Return, for each constraint index, that of the smallest calibrated clade that contains it, or 0."""
    clades = list_distinct_clades(analysis)
    calibrated = sorted((len(clade.taxa), index + 1, clade.taxa) for index, clade in enumerate(clades) if clade.age)
    enclosing = (
        next((constraint_index for _, constraint_index, taxa in calibrated if clade.taxa <= taxa), 0)
        for clade in clades
    )
    return np.array([0, *enclosing], np.int32)


def allows_sampled_ancestors(time: TimeModel) -> bool:
    return get_tree_prior(time.tree_prior.kind).allows_sampled_ancestors(time.tree_prior.strategy)


def count_coalescence_groups(time: TimeModel) -> int:
    return get_tree_prior(time.tree_prior.kind).count_groups(time.tree_prior)


def _name_reported_ages(analysis: Analysis) -> dict[int, str]:
    """Return the names of the sampled ages that have a column, by their index in `list_age_priors`."""
    taxa = analysis.alignment.taxa
    clades = {len(taxa) + 1 + index: clade.name for index, clade in enumerate(list_distinct_clades(analysis))}
    return clades | {
        index: taxa[index] for index, age in enumerate(get_time_model(analysis).tip_ages) if age.family != "fixed"
    }


def list_statistic_columns(analysis: Analysis) -> list[Column]:
    """Return the sample columns that correspond to `TimeTree.statistics`."""
    time = get_time_model(analysis)
    return [
        *map(Column, ("tree_length", "root_age", *(f"age.{name}" for name in _name_reported_ages(analysis).values()))),
        *[Column("sampled_ancestors", "discrete")] * allows_sampled_ancestors(time),
        *[Column("mean_rate"), Column("rate_variation")] * (time.clock_variance is not None),
        *(Column(f"group_size_{group + 1}", "discrete") for group in range(count_coalescence_groups(time))),
    ]


def _build_scale_factor(analysis: Analysis, layout: ParameterLayout, scaling: Scaling) -> ScaleFactor:
    clades = {
        f"age.{clade.name}": (index + 1, min(clade.taxa)) for index, clade in enumerate(list_distinct_clades(analysis))
    }
    constraint_index, taxon = clades.get(scaling.column, (NO_INDEX, NO_INDEX))
    return ScaleFactor(
        value_index=layout.values.get(scaling.column, (NO_INDEX,))[0],
        constraint_index=constraint_index,
        taxon=taxon,
        reference=scaling.reference,
        offset=scaling.offset,
        power=scaling.power,
    )


def _build_scaled_priors(analysis: Analysis, layout: ParameterLayout) -> list[ScaledPrior]:
    time = get_time_model(analysis)
    priors = [(layout.values[parameter.name][0], parameter.prior, parameter.support) for parameter in time.parameters]
    return [
        ScaledPrior(
            value_index=value_index,
            density=make_density(replace(prior, scaling=None), np.zeros(1), support),
            scale=_build_scale_factor(analysis, layout, prior.scaling),
            is_normalized=prior.scaling.is_normalized,
        )
        for value_index, prior, support in (*priors, (NO_INDEX, time.root_age, "positive"))
        if prior and prior.scaling
    ]


def _get_clock_code(time: TimeModel) -> int:
    return get_clock(time.clock).variants_by_parameter[time.clock_variance.name].code if time.clock_variance else STRICT


def _list_dimensioned_coordinates(time: TimeModel, layout: ParameterLayout) -> tuple[dict[int, int], int]:
    """Return the values of `TimeTree.scaled_powers` by coordinate, and `TimeTree.growth_coordinate`."""
    prior = time.tree_prior
    powers, growth_coordinate = dict.fromkeys(layout.coordinates.get(time.clock_rate.name, ()), -1), NO_INDEX
    for role, spec in get_tree_prior(prior.kind).get_parameter_specs(prior.has_direct_rates).items():
        for parameter in prior.parameters[role] if spec.time_power else ():
            if spec.support != "real":
                powers |= dict.fromkeys(layout.coordinates.get(parameter.name, ()), spec.time_power)
            elif parameter.prior.scaling:
                growth_coordinate = layout.coordinates[parameter.name][0]
    return powers, growth_coordinate


def make_time_tree(
    analysis: Analysis, tree: Tree, parameters: Parameters, age: Floats, log_rate: Floats, group_ends: Floats
) -> TimeTree:
    """Return a `TimeTree` over `tree` and `parameters`, with copies of the other arrays and no cached prior."""
    time, taxon_count, layout = get_time_model(analysis), tree.taxon_count - 2, ParameterLayout(analysis.parameters)
    prior, calibrated_constraint = time.tree_prior, _find_calibrated_constraints(analysis)
    kernel = get_tree_prior(prior.kind).make_kernel(time, bool(calibrated_constraint.any()))

    def list_value_indices(parameter_list: Sequence[Parameter]) -> np.ndarray:
        return np.array([index for parameter in parameter_list for index in layout.values[parameter.name]], np.int32)

    age_priors = list_age_priors(analysis)
    calibration_index_of = {prior: index for index, prior in enumerate(dict.fromkeys(filter(None, age_priors)))}
    statistic_indices = np.full(len(age_priors), NO_INDEX, np.int32)
    statistic_indices[list(_name_reported_ages(analysis))] = 2 + np.arange(len(_name_reported_ages(analysis)))
    nodes = np.r_[:taxon_count, tree.taxon_count : tree.edge_count].astype(np.int32)
    events = nodes[np.argsort(age[nodes], kind="stable")] if kernel.needs_events else nodes[:0]
    node_signs = np.repeat([1.0, 0.0, -1.0], [taxon_count, 2, taxon_count - 1])
    powers, growth_coordinate = _list_dimensioned_coordinates(time, layout)
    clock_parameters = [time.clock_rate, *filter(None, [time.clock_variance])]
    node_parameters = clock_parameters if kernel.node_term is return_zero_for_node else time.parameters
    return TimeTree(
        tree=tree,
        parameters=parameters,
        taxon_count=taxon_count,
        nodes=nodes,
        age=age.copy(),
        log_rate=log_rate.copy(),
        group_ends=group_ends.copy(),
        clock=_get_clock_code(time),
        clock_rate_index=layout.values[time.clock_rate.name][0],
        clock_variation_index=layout.values[time.clock_variance.name][0] if time.clock_variance else NO_INDEX,
        tilt_exponent=0.0 if analysis.evidence else get_tilt_exponent(_get_clock_code(time), len(nodes) - 1),
        epoch_parameters=[
            EpochParameter(
                value_indices=list_value_indices(prior.parameters[role]),
                # `prepare` fills the boundaries of epochs that have no fixed ones.
                times=np.array(prior.times.get(role, [0.0] * (len(prior.parameters[role]) - 1)), float),
            )
            for role in kernel.parameter_names
        ],
        sampling_strategy=kernel.sampling_strategy,
        table=np.zeros(kernel.table_shape),
        allows_sampled_ancestors=allows_sampled_ancestors(time),
        prepare=kernel.prepare,
        node_term=kernel.node_term,
        interval_sum=kernel.interval_sum,
        global_term=kernel.global_term,
        fill_curve=kernel.fill_curve,
        lineage_integrals=[make_lineage_integral(node_signs, max(kernel.table_shape[1], 1), len(group_ends) > 0)]
        if kernel.has_curve
        else [],
        calibrations=[make_density(prior, np.zeros(1)) for prior in calibration_index_of],
        calibration_indices=np.array(
            [calibration_index_of[prior] if prior else NO_INDEX for prior in age_priors], np.int32
        ),
        calibrated_constraint=calibrated_constraint,
        scaled_priors=_build_scaled_priors(analysis, layout),
        grid_scales=[_build_scale_factor(analysis, layout, prior.grid_scaling)] if prior.grid_scaling else [],
        growth_coordinate=growth_coordinate,
        has_direct_rates=prior.has_direct_rates,
        event_age=age[events],
        event_node=events,
        event_index=np.zeros(len(age), np.int32),
        lineage_counts=np.zeros(len(events), np.int32),
        input_indices=list_value_indices([parameter for parameter in time.parameters if parameter.is_free]),
        node_input_indices=list_value_indices([parameter for parameter in node_parameters if parameter.is_free]),
        terms=np.zeros((len(age), 3)),
        sums=np.zeros(3),
        dirty_nodes=np.zeros(len(age), np.int32),
        is_dirty=np.zeros(len(age), np.bool_),
        stored_age=age.copy(),
        stored_log_rate=log_rate.copy(),
        stored_group_ends=group_ends.copy(),
        stored_terms=np.zeros((len(age), 3)),
        stored_sums=np.zeros(3),
        scaled_coordinates=np.array(list(powers), np.int32),
        scaled_powers=np.array(list(powers.values()), float),
        workspace=np.zeros((10, max(len(age), kernel.table_shape[1]))),
        preorder=np.zeros(len(nodes), np.int32),
        statistics=np.zeros(len(list_statistic_columns(analysis))),
        branch_attributes=np.zeros((1 + (time.clock_variance is not None), tree.edge_count)),
        statistic_indices=statistic_indices,
        update_log_prior=update_log_prior,
        finalize=finalize_time_tree,
        fill_sample=fill_sample,
    )
