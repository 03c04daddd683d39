"""Turn the fossil at the virtual root from a tip into a sampled ancestor, or the reverse (Gavryushkina et al. 2014).

The fossil's parent either takes the fossil's age or draws a new, older age. The virtual root selects the same fossil in
both directions, so the Hastings ratio consists of the density of that age and the Jacobian of restandardizing the
fossil's branch rate.
"""

from mcmcmc.jit import entry
from mcmcmc.models.state import State
from mcmcmc.models.time.time_tree import STRICT, get_parent, get_sibling, is_sampled_ancestor, set_age
from mcmcmc.moves.move import REJECT, Move
from mcmcmc.moves.time.age_proposal import compute_log_age_density, draw_age
from mcmcmc.moves.time.standardized_rates import standardize_rate, unstandardize_rate


@entry
def propose_ancestor_jump(state: State, move: Move) -> float:
    time_tree, fossil = state.time_trees[0], state.tree.virtual_root >> 1
    if fossil >= time_tree.taxon_count or time_tree.age[get_sibling(time_tree, fossil)] >= time_tree.age[fossil]:
        return REJECT
    parent = get_parent(time_tree, fossil)
    low, high, old_age = time_tree.age[fossil], time_tree.age[get_parent(time_tree, parent)], time_tree.age[parent]
    log_ratio = 0.0 if time_tree.clock == STRICT else standardize_rate(time_tree, fossil)
    if is_sampled_ancestor(time_tree, fossil):
        set_age(time_tree, parent, draw_age(state.random, low, high))
        log_ratio -= compute_log_age_density(low, high, time_tree.age[parent])
    else:
        set_age(time_tree, parent, low)
        log_ratio += compute_log_age_density(low, high, old_age)
    return log_ratio if time_tree.clock == STRICT else log_ratio + unstandardize_rate(time_tree, fossil)
