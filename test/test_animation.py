"""The README's animation."""

import re
from xml.etree.ElementTree import fromstring

from bench.animation import draw, film
from rip_common.rig import Rig


def test_it_shows_a_pole_that_goes_from_hanging_to_upright_and_says_that_it_is_simulated():
    picture = fromstring(draw(film(Rig()), Rig().mechanics()))
    assert "Simulated rig" in [text.text for text in picture.findall("{*}text")]
    _, pole, *_ = picture.findall("{*}path/{*}animate[@attributeName='d']")
    hanging, *_, upright = (re.findall(r"[\d.]+", ends) for ends in pole.get("values").split(";"))
    for (_, hinge_y, _, tip_y), drop in ((hanging, 1), (upright, -1)):
        assert drop * (float(tip_y) - float(hinge_y)) > 110  # of 116 pixels
