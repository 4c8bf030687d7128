"""Each case runs in a new interpreter with a new home folder, and without the switches that tests set."""

from tests.helpers import python

UNSET = dict.fromkeys(("CI", "ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "XDG_CACHE_HOME"))

PREDICT = """
import os, sys
def refuse(event, arguments):
    if event.startswith(("socket.connect", "socket.getaddrinfo", "subprocess.Popen", "os.fork")):
        os._exit(3)
sys.addaudithook(refuse)
before = dict(os.environ)
import gridsight
gridsight.load(sys.argv[1], engine="openvino").predict(sys.argv[2])
assert dict(os.environ) == before
assert not [name for name in sys.modules if "telemetry" in name and not name.startswith("gridsight")]
assert "torch" not in sys.modules
"""


def test_predicting_imports_neither_torch_nor_a_reporter_and_leaves_no_trace(classifier, colours, tmp_path):
    result = python("-c", PREDICT, classifier.folder, colours / "green" / "0.png", HOME=tmp_path, **UNSET)
    assert result.returncode == 0, result.stderr
    assert not list(tmp_path.iterdir())


STAND_IN = "import os; print(os.environ['ORT_DISABLE_TELEMETRY'])"
IMPORT = """
import os
from gridsight.core.telemetry import import_onnxruntime
import_onnxruntime()
print(os.environ.get("ORT_DISABLE_TELEMETRY"))
"""


def test_onnx_runtime_is_told_to_be_silent_and_the_users_setting_is_put_back(tmp_path):
    (tmp_path / "onnxruntime.py").write_text(STAND_IN)
    assert python("-c", IMPORT, cwd=tmp_path, **UNSET).stdout.split() == ["1", "None"]
    assert python("-c", IMPORT, cwd=tmp_path, ORT_DISABLE_TELEMETRY=0).stdout.split() == ["1", "0"]


def test_the_users_own_code_can_still_convert_with_openvino():
    code = "from gridsight.core.telemetry import *; import_openvino(); from openvino import convert_model"
    assert python("-c", code).returncode == 0
