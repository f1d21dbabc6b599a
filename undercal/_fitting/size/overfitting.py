"""Read the held-out scores of trials for signs that the base overfits its events.

More majority rows do not mend such a base, and all rows may be its worst size.
"""

from dataclasses import dataclass

from ..._core import skill
from ..._wrapped.policy import can_overfit, overshoots_on_rare_events
from .trials import Trial, Trials

# A trial overfits if held-out rows show less than this share of the skill that its
# probabilities claim. Regularised boosters on small samples show about 0.8.
_OVERFIT = 0.6


@dataclass(frozen=True)
class OverfitCheck:
    """Tests that need held-out events. Without any, they find nothing."""

    trials: Trials

    @property
    def applies(self) -> bool:
        """Whether the base can overfit, and the trials can show it."""
        return self.trials.holds_out and can_overfit(self.trials.adapter)

    def overfits(self, trial: Trial) -> bool:
        """Tell whether held-out rows show far less skill than a trial claims."""
        shown = skill.measured_skill(trial.scored, self.trials.prior).bound(2)
        claimed = skill.claimed_skill(trial.scored, self.trials.prior)
        return self.applies and shown < _OVERFIT * claimed

    def has_peaked(self) -> bool:
        """Tell whether held-out rows show that more rows no longer help.

        An erratic base can do badly on one unlucky draw. So it takes two worse trials,
        unless the base is of a kind that gets worse as its events get rarer.
        """
        done = self.trials.done
        n_worse = 1 if overshoots_on_rare_events(self.trials.adapter) else 2
        if not self.applies or len(done) <= n_worse:
            return False
        peak, *larger = done[-1 - n_worse :]
        return all(self._is_worse(each, peak) for each in larger)

    def _is_worse(self, larger: Trial, smaller: Trial) -> bool:
        gained = skill.improvement(smaller.scored, larger.scored, self.trials.prior)
        # Without a sign of overfitting, a fall is less plausible and needs more proof.
        return gained.bound(1 if self.overfits(larger) else 2) < 0
