import numpy as np
import pytest
from flatbuffers import flexbuffers
from one_node import Input, cases, check, given_as, noise
from reference import random


def options(**entries):
    return bytes(flexbuffers.Dumps(entries))


@cases(whole=(64, 64), overlapping=(50, 7), apart=(2, 90), one_frame=(200, 1), no_frame=(201, 1))
@pytest.mark.parametrize("squared", [False, True])
def test_spectrogram(case, squared):
    settings = options(window_size=case[0], stride=case[1], magnitude_squared=squared)
    check("CUSTOM:AudioSpectrogram", noise((200, 2)), custom_options=settings)


@cases(
    usual=(257, 16000, 20, 4000, 40, 13),
    whole_spectrum=(129, 8000, 0, 4000, 10, 10),
    empty_bands=(17, 44100, 300, 9000, 24, 5),
    beyond_the_spectrum=(33, 4000, 20, 4000, 8, 3),
)
@pytest.mark.parametrize("constant", [False, True])
def test_mfcc(case, constant):
    bins, rate, *rest = case
    names = ["lower_frequency_limit", "upper_frequency_limit", "filterbank_channel_count", "dct_coefficient_count"]
    settings = options(**dict(zip(names, rest, strict=True)))
    power = Input(np.square(random((2, 3, bins))))
    check("CUSTOM:Mfcc", power, [rate] if constant else given_as([rate], "int32"), custom_options=settings)
