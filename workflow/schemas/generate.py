"""Write the JSON Schema and the table of keys from the typed model. Run it after changing that."""

import json
from pathlib import Path

from cuvee.config import Config, iter_documented_keys

SCHEMA_DIR = Path(__file__).parent
HEADER = "| Key | Default | Meaning |\n|---|---|---|\n"

schema = json.dumps(Config.model_json_schema(), indent=2)
(SCHEMA_DIR / "config.schema.json").write_text(schema + "\n", encoding="utf-8")

readme = SCHEMA_DIR.parents[1] / "config/README.md"
rows = [
    f"| `{key}` | `{json.dumps(value)}` | {text} |\n" for key, value, text in iter_documented_keys()
]
introduction = readme.read_text(encoding="utf-8").partition(HEADER)[0]
readme.write_text(introduction + HEADER + "".join(rows), encoding="utf-8")
