"""The numbers behind the choice of questions, each with its reason."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class QuestionTuning:
    """They were set on held-out training rows of tables, texts and pictures."""

    # ---- The rows

    # A kernel is described by its values at this many rows. More cost time and gain little.
    landmarks: int = 512
    # The kernel is exp(−d²/(width·D²)), where D² is the mean squared distance between two rows.
    kernel_width: float = 0.5
    # A row joins this many nearest rows, or one for every `rows_per_neighbour` in a small table.
    neighbours: int = 15
    rows_per_neighbour: int = 10
    # Features are mixed with their mean over a walk of this length, so that a cluster moves as one.
    feature_steps: int = 8
    feature_mix: float = 1.0

    # ---- The model

    # The prior deviation of a logit. A strong penalty keeps the fit smooth, and sharpening then
    # gives back the confidence that it took.
    prior_scale: float = 4.5
    sharpening: float = 1.5
    # The prior deviation of a class's bias, which lets one class be far commoner than the others.
    bias_scale: float = 0.7
    # The fit stops here, since the choice of questions settles long before the weights do.
    iterations: int = 30
    # At most this many labelled rows are fitted: a random sample, those with a class first.
    most_rows: int = 10_000
    # Cosines with the classes' names become logits at this scale, until answers say otherwise.
    name_scale: float = 10.0
    # A guess's weight starts at 1 with this deviation, so some dozens of answers can silence it.
    guess_deviation: float = 1.0
    # Beliefs are passed to neighbours this often, and a row keeps this share of its own each time.
    spreading_steps: int = 3
    own_share: float = 0.3
    # This many rounds of scaling bring the classes' totals close to equal.
    balancing_rounds: int = 20
    # Held-out answers weigh the model's stages. The weights have this prior deviation.
    folds: int = 3
    stage_deviation: float = 0.1
    # Classes are often far from equal, so that assumption is given up more readily.
    balance_deviation: float = 0.5

    # ---- The questions

    # A row gets further questions in one round while their classes hold less than this chance.
    reach: float = 0.7
    # A typical row teaches more. Its density counts with this exponent.
    density_power: float = 2.0
    # Once a row is picked, another's worth is multiplied by 1 − similarity to this power.
    similarity_power: float = 4.0
    # A repeated question is worth this share of a new one, since people repeat their mistakes.
    repeat_worth: float = 0.25
    # A row that has its class gets a second opinion only if that class is this likely to be wrong.
    doubt: float = 0.2
    # A round is picked from at least this many rows, and this many for each question.
    shortlist: int = 3000
    shortlist_per_question: int = 4

    # ---- A class that was left off the list

    # Rows of a group are as alike as this quantile of the pairs within the listed classes.
    group_likeness: float = 0.4
    # It is offered once so many of its rows were answered `other`, if it holds this share of all.
    group_answers: int = 3
    least_group_share: float = 0.035
    group_shown: int = 5

    # ---- Progress

    # One question in this many is an audit.
    audit_every: int = 12
    # One audit in this many is a control, which shows whether the answers are lenient.
    control_every: int = 10
    # A class in focus is often a weak one, and leniency hides more where there are more errors.
    focused_control_every: int = 5
    # This share of the rows, or this many if that is fewer, is kept for audits.
    reserved_share: float = 0.15
    most_reserved: int = 1000
    # Answers have stopped helping if the latest quarter has this many "yes", and gained less.
    fewest_recent: int = 25
    least_gain: float = 0.005


TUNING = QuestionTuning()
