"""dicom-ai-router, with an HTTP endpoint that serves the pack's networks in float32.

python -m benchmarks.router FOLDER PORT PACS_PORT
"""

import secrets
import sys
from pathlib import Path

import uvicorn
from airouter import pipeline
from airouter.config import Config, EndpointCfg, PacsCfg, Rule
from airouter.router import Router
from fastapi import FastAPI, UploadFile
from pydicom import dcmread, uid

from benchmarks import plain
from gateway.network.endpoint import LOOPBACK, free_port


def main(folder: Path, port: int, pacs_port: int) -> None:
    app, run, web_port = FastAPI(), plain.float32_onnx(), free_port()

    @app.post("/infer")
    def infer(files: list[UploadFile]):
        score = max(plain.score(dcmread(each.file), run) for each in files)
        return {"model": "chest", "result": f"{score:.2f}", "display_window": [2048, 4096]}

    pipeline.IMAGE_SOP_CLASSES.add(uid.ComputedRadiographyImageStorage)
    config = Config(
        ae_title="AI_GATEWAY",
        bind_address=LOOPBACK,
        port=port,
        study_quiet_seconds=0,
        workers=2,
        workdir=folder,
        pacs=PacsCfg("PACS", LOOPBACK, pacs_port),
        endpoints={"chest": EndpointCfg(f"http://{LOOPBACK}:{web_port}/infer")},
        rules=[Rule("chest", "chest", {"Modality": "CR"})],
        deid_salt=secrets.token_hex(32),
    )
    config.results_dir.mkdir(parents=True)
    Router(config).start()
    uvicorn.run(app, host=LOOPBACK, port=web_port, log_level="error")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
