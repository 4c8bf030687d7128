"""The program of every rank but the first, when `devices` starts several on one machine."""

import logging
import sys
import time

import msgspec

from gridsight.core.errors import GridsightError, Interrupted
from gridsight.training.conducting import conduct
from gridsight.training.request import Request
from gridsight.training.team import RankLost
from gridsight.training.team.local import following

if __name__ == "__main__":
    logging.disable()
    try:
        with following() as (team, orders):
            conduct(msgspec.json.decode(orders, type=Request), team, time.monotonic())
    except (RankLost, Interrupted):
        sys.exit(1)
    except GridsightError as error:
        sys.exit(str(error))
