"""Draw the README's picture: `python docs/figures/idea.py`."""

from pathlib import Path

import matplotlib.pyplot as plt

import robustreg as rr

data = rr.datasets.stackloss()
tolerances = {"air_flow": 2.0, "water_temp": 1.5, "acid": 3.0}
plain = rr.Problem(data.X, data.y)
robust = plain.replace(uncertainty=rr.FeatureWise(tolerances, per_sample=True))
pair = ["air_flow", "acid"]
of_pair = rr.FeatureWise({name: tolerances[name] for name in pair}, per_sample=True)

figure, (errors, ball, attack) = plt.subplots(
    1, 3, figsize=(10.5, 3.5), width_ratios=[1, 1, 1.4], layout="constrained"
)
figure.get_layout_engine().set(wspace=0.08)
rr.plots.column_sizes(of_pair, features=pair, ax=errors)
errors.set_title("Say how X may be wrong\n" r"$\min_\beta\ \max_\Delta\ \|y-(X+\Delta)\beta\|_2$")
rr.plots.unit_ball(of_pair, features=pair, ax=ball)
ball.set_title(
    "Get the equivalent regularizer\n"
    r"$\min_\beta\ \|y-X\beta\|_2+\sqrt{n}\,\Sigma_j\, c_j|\beta_j|$"
)
rr.plots.attack(robust, {"robust fit": robust.solve(), "least squares": plain.solve()}, ax=attack)
attack.set(
    title="Fit for the worst case\n(Brownlee's stack loss data)",
    xlabel="errors, as a multiple of those declared",
)
attack.set_box_aspect(1 / 1.4)
attack.spines[["top", "right"]].set_visible(False)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=130)
