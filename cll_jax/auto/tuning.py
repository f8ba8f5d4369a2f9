"""Every number that shapes what `auto` learns, with the reason for it.

They were chosen together on development data, which the manual lists, and not derived. An ablation
is one `replace`: `Learner(inputs, dataclasses.replace(TUNING, vote_weight=0))` has no vote.

Numbers that only bound memory or compiling stand beside the code that they bound. Those of
`features/image_features.py` stay there too, because stored models depend on them.
"""

import dataclasses


@dataclasses.dataclass(frozen=True)
class RatePrior:
    """A Gaussian prior on the logit of an error rate.

    Attributes:
        logit: its mean.
        shared_scale: the deviation of what all sources of a kind share.
        own_scale: the deviation of one source from the others.
    """

    logit: float
    shared_scale: float
    own_scale: float


@dataclasses.dataclass(frozen=True)
class Tuning:
    """The numbers of `auto`. A candidate whose prior weight is 0 is left out."""

    # ---- Features and the graph

    # Wide inputs are reduced to 256 principal components, as in `inputs/scaling.py`. Distances
    # use only this many, which makes the search cheaper and costs no accuracy.
    graph_components: int = 128
    # A row joins this many nearest rows: enough to connect a class, and few enough to stay in it.
    neighbours: int = 15
    # A small table needs this many rows for each neighbour, or they would span several classes.
    rows_per_neighbour: int = 8

    # ---- Pooled labels

    # These pair a walk's length with its prior weight. Short walks pool too few labels and long
    # ones cross between classes, so the middle lengths start highest.
    walk_weights: tuple[tuple[int, float], ...] = (
        (2, 0.3),
        (4, 0.5),
        (8, 1.0),
        (16, 1.0),
        (32, 1.0),
        (64, 0.5),
        (128, 0.3),
    )
    # A walk needs this many rows for each of its steps, or it would only average the whole table.
    rows_per_walk_step: int = 4

    # ---- The classes' names

    # Names and labels share about the prior weight that the labels alone would have had.
    guess_weight: float = 5.0
    # Names that mean something are as good as about this many true labels for each class.
    guess_worth: float = 4.0
    # Whether they mean something is judged at these sharpnesses, from vague to nearly certain.
    guess_factors: tuple[float, ...] = (0.5, 1.0, 2.0, 4.0)

    # ---- Labels that say more than one excluded class

    # These are precisions of a Gaussian prior on the slopes, for embeddings of length 1. The first
    # suits a few broad classes with doubtful labels, and the second many fine ones.
    linear_precisions: tuple[float, ...] = (1.0, 0.15)
    # Each starts above one walk, since an encoder is trained to make classes nearly linear.
    linear_weight: float = 2.0
    # A table's columns are scaled to this mean length for those same precisions.
    linear_column_length: float = 12.0
    # A row's first chosen question starts level with one walk.
    question_weight: float = 1.0

    # Spreading starts from the blend of all the others, so it starts at about half their weight.
    spread_weight: float = 8.0
    # A few short rounds settle a cluster. More would let it swallow its neighbours.
    spread_rounds: int = 3
    spread_steps: int = 4
    # Averaging blurs the probabilities, and this exponent sharpens them again.
    spread_power: float = 2.0
    # Classes are drawn toward their prior shares by this exponent, so that none dies out.
    spread_hold: float = 0.6
    # This share of each row is spread over all classes, so that unlikely ones score alike.
    spread_floor: float = 0.01

    # ---- The neighbours' vote

    # The vote already combines the other candidates, so it starts at about their total weight.
    vote_weight: float = 6.0
    # Neighbours pull harder than a row's blended scores, so that a cluster settles on one class.
    vote_score_pull: float = 2.0
    vote_neighbour_pull: float = 6.0
    # In each round, votes travel this many steps along the graph, past a row's own near copies.
    vote_steps: int = 6
    # In the first rounds classes are held to their prior, so that biased labels cannot hide one.
    vote_held_rounds: int = 4
    # In the rest the hold is loosened to this exponent, so that classes take their clusters' size.
    vote_free_rounds: int = 5
    vote_loose_hold: float = 0.6

    # ---- The columns that matter

    # The second graph starts level with the first.
    relevant_weight: float = 1.0
    # A column is cut into this many bins: enough to show a bend, and few enough to fill each.
    relevance_bins: int = 6
    # A column's scale is its relevance to this power. At ½ it would count in a squared distance by
    # its relevance, but many weak columns then outweigh a few strong ones.
    relevance_power: float = 0.75
    # Folds share a graph if their scales, as unit vectors, are this close to those from all labels.
    shared_scales: float = 0.1

    # ---- Boosted trees

    # Trees start at about the weight of all the walks on a graph, as the one other kind of model.
    tree_weight: float = 6.0
    # Where rules label most rows, trees copy them so exactly that no prior holds their weight down.
    most_tree_overstatement: float = 2.0
    # They take this share of "not" labels to be random, which bounds what a wrong one costs. The
    # first blend's own estimate would also count its errors as noise.
    tree_noise: float = 0.15
    # A lower rate with more rounds takes longer, and does no better.
    tree_rate: float = 0.35
    most_rounds: int = 60
    # The kept forest averages as many as fit in this many rounds, which bounds a prediction's time.
    most_kept_rounds: int = 120
    # Boosting ends after this many rounds in which the held-out labels fitted no better.
    tree_patience: int = 10
    # A leaf holds the worth of at least this many true labels, and has a prior of this precision.
    leaf_labels: float = 6.0
    leaf_precision: float = 2.0
    # Weak labels cannot place a threshold more finely than among this many quantiles.
    tree_bins: int = 63

    # ---- The student

    # Its targets are smooth already, so one moderate precision of the prior on its weights serves
    # all data. Weight decay is that divided by the rows, so that it fades as they accumulate.
    student_precision: float = 1.0
    # Where labels say much, the teacher's logits are multiplied by this, so that the student spends
    # itself on the borders between classes. Calibration then sets how sure it is.
    target_sharpness: float = 1.5
    # The teacher has already weighed every label. Beside chosen questions, the student hears only
    # a source this reliable, since a network learns the mistakes of any other by heart.
    first_hand_reliability: float = 0.9
    # One hidden layer of this width can copy the teacher, and trains in seconds on a CPU.
    hidden_units: int = 128
    batch_size: int = 128
    # Training lasts this many epochs, but small tables need a least number of steps to converge,
    # and large ones are done after the larger of the most steps and the fewest epochs.
    epochs: int = 30
    fewest_steps: int = 480
    most_steps: int = 3200
    fewest_epochs: int = 3
    # This is Adam's first rate for inputs up to that width. Adam moves every weight equally far, so
    # the rate falls with the root of any greater width to move the logits at the same pace.
    learning_rate: float = 0.03
    learning_rate_width: int = 16
    # Weight decay reaches every parameter. Scaled up by this, the classes' offsets hardly feel it.
    offset_gain: float = 2.0
    # Networks take at least this share of labels to be random, so none rules out a class for good.
    noise_floor: float = 0.01

    # ---- The class `other`

    # Likeness scores run from 0 to 1. At this gain they lead, beside this share of the network.
    likeness_gain: float = 10.0
    network_share: float = 0.4
    likeness_ridge: float = 0.03
    # Strays that nobody was asked about teach a listed class, so `other` starts above 1.
    other_start: float = 1.17

    # ---- The label model of complementary labels

    # The share of random labels has a Beta prior of these counts, of sound and of random labels.
    # Labels cannot tell their own errors from the model's, so a mean of 0 would make an unsure
    # model of every noisy set. A long tail would let a model that has learned nothing blame them.
    noise_counts: tuple[float, float] = (2.0, 0.45)
    # A class's own noise logit moves by up to this much a unit where labels are few, and by this
    # multiple of a cell's standard error where they are many.
    class_noise_limit: float = 2.0
    class_noise_slope: float = 6.0
    # Labels count as biased below this p-value. It is small since a false alarm frees K² numbers.
    bias_alarm: float = 0.001
    # Proven bias has this prior deviation in log T. It must be cheap, or the blend would explain
    # the labels with vague probabilities instead.
    bias_prior_scale: float = 1.0
    # The classes' own noise has a heavy-tailed prior of this strength, under which departures no
    # larger than their standard error vanish and the rest stay.
    effect_sparsity: float = 4.0
    # A rare label counts for more in pooling, but at most this many times, or its noise would rule.
    largest_correction: float = 3.0

    # ---- The label models of answers, names, suggestions and rules

    # People miss the right class about once in 13 questions, and say "yes" to a wrong one less
    # often. Both priors are wide, so that a few hundred answers can reveal a spammer.
    miss: RatePrior = RatePrior(-2.5, 1.5, 1.0)
    false_yes: RatePrior = RatePrior(-3.0, 1.5, 1.0)
    # With many classes, random questions are expected to get at most this many false "yes" answers
    # for each true one. Otherwise the prior alone would make a "yes" worthless.
    false_yeses_per_true: float = 0.3
    # A source's rates rise together, and each departs from that by this share of the deviation.
    rate_independence: float = 0.5
    # People who name a class slip more often than a column that somebody has kept as the truth.
    named_noise: RatePrior = RatePrior(-1.5, 1.5, 1.0)
    known_noise: RatePrior = RatePrior(-3.5, 1.0, 0.5)
    # Rules are mostly right where they speak. Their prior is tighter, because a wrong rule is wrong
    # for whole clusters, which a model can learn and so confirm.
    rule_noise: RatePrior = RatePrior(-2.5, 0.7, 0.7)
    # In weighing the candidates, all the votes of one rule count as at most this many rows.
    rule_worth: float = 8.0
    candidates_noise: RatePrior = RatePrior(-3.5, 0.7, 0.3)
    # A model that learns from sets alone errs this much more often than its held-out sets suggest.
    # It lies between what real sets of faces and of image regions showed.
    hidden_errors: float = 0.45
    # Somebody who reacts to a suggestion has looked at it, and seldom errs.
    reaction_slip: RatePrior = RatePrior(-3.5, 1.0, 0.3)
    # Silence may mean anything, so its prior is nearly flat.
    silence: RatePrior = RatePrior(0.0, 3.0, 1.0)
    # The fit starts as if this share of the suggestions without a reaction were wrong.
    silent_wrong_share: float = 0.2
    # Such a suggestion is taught as a class named by a source that is right this often.
    suggestion_trust: float = 0.5

    # ---- The blend

    # These are prior deviations, in logarithms, of each weight against the others and of their
    # total. The total is tighter because weak labels say almost nothing of how sure to be.
    weight_prior_scale: float = 1.2
    total_weight_prior_scale: float = 0.3
    # This is the prior deviation of a class's offset, which lets its odds triple freely.
    offset_prior_scale: float = 1.2
    # These are concentrations, for each class, of the Dirichlet prior on the class shares. A guess
    # yields to a few dozen labels, and shares that the user gives hardly yield at all.
    guessed_concentration: float = 2.0
    given_concentration: float = 500.0
    # The prior weights are scaled to give the predicted class this mean probability, until a vote
    # gives an estimate. That is capped, since agreement alone never proves a prediction right.
    first_confidence: float = 0.8
    most_confidence: float = 0.98
    # At least this share of the scores' variance is taken to be real. The folds' estimate of it
    # errs low, since a vote jumps where other scores would only drift.
    least_real_share: float = 0.1
    # Whatever the confidence, the prior's logits have a deviation in this range, so that the blend
    # starts neither blind to its candidates nor deaf to the labels.
    logit_deviations: tuple[float, float] = (0.3, 5.0)
    # Up to this many labelled rows, the blend is fitted again without each fold. With more, its few
    # parameters gain too little from seeing a fold to matter.
    refitted_rows: int = 5_000

    # ---- Calibration

    # This is the prior deviation of the logarithm of the inverse temperature. It is tight because
    # noisy labels would be explained as well by any temperature and a matching noise rate.
    temperature_prior_scale: float = 0.15
    # The prior's centre may lower the inverse temperature to this, and never raises it above 1.
    lowest_inverse_temperature: float = 0.05


TUNING = Tuning()
