PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/installed

CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))

.PHONY: demo test lint gpu-check builtin-parser builtin-hybrid detectron2 test-detectron2

DEMO := runs/$(shell date +%Y%m%d-%H%M%S)-demo

# On the toy set, fine-tunes BLIP and compares it with the frozen model, and trains and evaluates the neuro-symbolic route.
# Then it asks about a real photo. Each command prints where its page is.
demo: $(INSTALLED)
	$(BIN)/python eval.py method=direct data.root.train_images=24 data.root.val_images=16 limit=null out=$(DEMO)-frozen
	$(BIN)/python train.py model=vision data.root.train_images=24 data.root.val_images=16 epochs=2 batch_size=16 out=$(DEMO)-tuned
	$(BIN)/python -m compvqa compare $(DEMO)-frozen $(DEMO)-tuned
	$(BIN)/python train.py model=program_parser epochs=6 limit=4000
	$(BIN)/python train.py model=scene_parser
	$(BIN)/python train.py model=lxmert_exec scenes=newest regions=newest epochs=4
	$(BIN)/python eval.py method=symbolic
	$(BIN)/python ask.py docs/coffee.jpg size=small "Is the spoon to the left or to the right of the cup?" \
		"How many cups are there?" "Is there a fork on the saucer?" "Why is the coffee brown?"

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# In whatever environment is active. It names what it had to skip.
gpu-check:
	$(if $(VIRTUAL_ENV)$(CONDA_PREFIX),python,$(or $(wildcard $(BIN)/python),$(PYTHON))) -m benchmarks.gpu_check

# Remakes the shipped parser, from generated questions alone. Outside `runs`, no later command takes it for the newest.
builtin-parser: $(INSTALLED)
	run=$$(mktemp -d)/run && \
	$(BIN)/python train.py model=program_parser data=generated logger=csv out=$$run epochs=1 model.lr=4e-3 \
		+model.min_count=100 model.network.embedding_size=96 model.network.hidden_size=128 model.network.dropout=0.1 && \
	cp $$run/model.ckpt models/program_parser/builtin.ckpt

# Refits all that `hybrid` ships with, on training splits that hold none of GQA's testdev. GQA has photos and gold graphs.
FIT_HYBRID = $(BIN)/python train.py model=hybrid 'learns=[weights]' size=small logger=csv
builtin-hybrid: $(INSTALLED)
	$(if $(and $(GQA),$(BLA)),,$(error Name the two folders, as in: make builtin-hybrid GQA=DIR BLA=DIR))
	$(BIN)/python -m benchmarks.relation_scorer $(GQA)
	runs=$$(mktemp -d) && \
	$(BIN)/python -m benchmarks.spatial_statements write $(GQA) $$runs/statements.csv --split train && \
	$(FIT_HYBRID) from_scratch=true data=gqa data.root=$(GQA) out=$$runs/gqa && \
	$(FIT_HYBRID) init=$$runs/gqa data=custom data.root=$$runs/statements.csv data.split=val out=$$runs/statements && \
	$(FIT_HYBRID) init=$$runs/statements data=bla data.root=$(BLA) limit=480 out=$$runs/bla && \
	$(BIN)/python -m benchmarks.existence_questions $(GQA) $$runs/existence.csv && \
	$(FIT_HYBRID) init=$$runs/bla data=custom data.root=$$runs/existence.csv data.split=val out=$$runs/existence && \
	cp $$runs/existence/scales.json models/hybrid/scales.json

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || { echo 'This needs Python 3.14. Name it, as in: make demo PYTHON=PATH'; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	$(BIN)/python -m pip install --no-deps sgbench==1.0.0  # a reference for the tests; it pins a NumPy that it does not need
	touch $@

# A second environment, from conda-forge, with detectron2 and the older Python that it needs. Use it as .detectron2/bin/python.
detectron2: .detectron2/installed

test-detectron2: detectron2
	.detectron2/bin/python -m pytest tests/lightning_modules/test_scene_parser.py -k "detectron2 or zoo"

.detectron2/installed: environment.yml pyproject.toml
	$(if $(CONDA),,$(error This needs micromamba, mamba or conda on the PATH))
	$(CONDA) env create --yes --prefix $(CURDIR)/.detectron2 --file environment.yml
	.detectron2/bin/python -m pip install --ignore-requires-python --editable . pytest hypothesis
	touch $@
