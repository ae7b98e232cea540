CONFIG = dcl_small
WORKDIR = runs/$(subst .py,,$(notdir $(CONFIG)))
ARGS =
AGAINST =
unexport VIDEO SENTENCE  # To export them, make would expand them.
# A config file of your own is VISA's if its name starts with "visa", or with MODEL=visa.
MODEL = $(if $(filter visa%,$(notdir $(CONFIG))),visa,dcl)
# visa_videos needs PyTorch only where an override makes it train from scratch.
TUNED = $(if $(findstring .model.,$(ARGS))$(findstring .options.,$(ARGS)),,visa_videos)
VISA_NEEDS = $(if $(filter visa_small% visa_qvh% visa_charades_clip% $(TUNED),$(CONFIG)),language,video)
NEEDS = $(if $(filter visa,$(MODEL)),$(if $(findstring smoke,$(CONFIG)),install,$(VISA_NEEDS)),install)
# The first that will do. Ubuntu 22.04's python3.11 is a release candidate, on which PyTorch fails.
IS_SOUND = -c 'import sys; sys.exit(sys.version_info < (3, 11) or sys.version_info.releaselevel != "final")'
PYTHON = $(shell for name in python3 python3.12 python3.13 python3.11; do $$name $(IS_SOUND) 2>/dev/null && break; done; echo $$name)
VENV = .venv

# Only local devices are examined. A TPU is known by its PCI ids: Google's vendor id, then v3 to v7.
HAS_TPU = grep -qsE '^PCI_ID=1AE0:00(27|56|5E|62|63|6F|76)' /sys/bus/pci/devices/*/uevent
HAS_GPU = nvidia-smi -L 2>/dev/null | grep -q ^GPU
# CUDA 13, as PyTorch has in constraints.txt. Libraries of two versions would overwrite each other's files.
JAX = $(shell if $(HAS_TPU); then echo 'jax[tpu]'; elif $(HAS_GPU); then echo 'jax[cuda13]'; else echo jax; fi)

BIN = $(VENV)/bin
# Compiling every module beforehand takes minutes, and few of them are ever imported.
INSTALL = $(BIN)/pip install --no-compile --constraint constraints.txt --editable
INSTALLED = $(VENV)/.installed
SPEED = PYTHONPATH=benchmarks $(BIN)/python -m speed
SPACY_MODEL = en_core_web_sm
SITE = $$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')

.PHONY: help install language video beam ground train weights parser-weights visa-weights bench gpu-check tpu-check test test-slow test-long lint

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

install: $(INSTALLED) ## Make .venv, with the TPU, CUDA or CPU build of JAX; the other targets do this when needed

language: $(VENV)/.language ## Add spaCy with its English model, and the runtime for word vectors

video: $(VENV)/.video ## Add PyTorch and transformers, for VISA's detectors

beam: $(VENV)/.beam ## Add Apache Beam, on which data can be prepared

# The two reach the command through the environment, so that the shell reads nothing in them.
ground: export GROUND_VIDEO = $(value VIDEO)
ground: export GROUND_SENTENCE = $(value SENTENCE)
ground: $(if $(and $(value VIDEO),$(value SENTENCE)),language) ## Find a moment with the packaged VISA: VIDEO=clip.mp4 SENTENCE="A dog runs" [ARGS="--cut moment.mp4"]
	$(if $(and $(value VIDEO),$(value SENTENCE)),,$(error Give both VIDEO and SENTENCE))
	@$(BIN)/visa-jax ground $(ARGS) -- "$$GROUND_VIDEO" "$$GROUND_SENTENCE"

train: $(NEEDS) ## Train or resume: [CONFIG=dcl_small] [WORKDIR=runs/CONFIG] [ARGS="--config.a.b=1"]
	exec $(BIN)/$(MODEL)-jax train --config="$(CONFIG)" --workdir="$(WORKDIR)" $(ARGS)

weights: install ## Train or resume runs/dcl_varied, and make it the packaged weights
	$(BIN)/dcl-jax train --config=dcl_varied --workdir=runs/dcl_varied
	$(BIN)/python -c 'import dcl_jax; dcl_jax.load("runs/dcl_varied").save("dcl_jax/weights")'

parser-weights: language ## Train or resume runs/english_parser, and make it the packaged model's parser
	$(BIN)/python -m dcl_jax.training.english_parser runs/english_parser dcl_jax/weights

visa-weights: language ## Train or resume runs/visa_packaged, and make it VISA's packaged model
	$(BIN)/python -m visa_jax.pretraining runs/visa_packaged visa_jax/weights

bench: language ## Print the speed table, or time another commit beside this one: [AGAINST=COMMIT] [ARGS="executor video"]
	$(SPEED)$(if $(AGAINST),.against "$(AGAINST)") $(ARGS)

gpu-check: install ## Check this machine's accelerator against its CPU, then print the speed table
	$(SPEED).numerics
	$(SPEED) $(ARGS)

# libtpu gets an environment of its own, since JAX would otherwise look for a TPU in every run.
tpu-check: ## Compile the paper-size steps for TPU v5e and v4, with no TPU: [ARGS="--chips v4"]
	$(MAKE) VENV=$(VENV)-tpu JAX='jax[tpu]' install
	PYTHONPATH=benchmarks $(VENV)-tpu/bin/python -m speed.tpu $(ARGS)

test: language ## Run the quick tests
	$(BIN)/pytest -m "not slow" --numprocesses 2 --dist loadfile

test-slow: video beam ## Run the slow tests
	$(BIN)/pytest -m "slow and not long" --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-long: language ## Run the further whole trainings, for which CI has no time
	$(BIN)/pytest -m long --numprocesses 2 --dist worksteal

lint: language ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/pip:
	@$(PYTHON) $(IS_SOUND) || { echo "A final release of Python 3.11 or later is needed. Install one, as docs/install.md says, or set PYTHON." >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[dev]" "$(JAX)"
	touch $@

# spaCy's own download comes first. Where it cannot be reached, conda-forge has the same model.
$(VENV)/.language: $(INSTALLED)
	$(INSTALL) ".[language]"
	$(BIN)/pip show --quiet $(SPACY_MODEL) || $(BIN)/python -m spacy download $(SPACY_MODEL) 2>$(VENV)/spacy.log || { \
	  rm -rf $(VENV)/conda && \
	  micromamba create --yes --quiet --no-deps --prefix "$(abspath $(VENV))/conda" --channel conda-forge \
	    "spacy-model-$(SPACY_MODEL)=3.8" && \
	  find $(VENV)/conda -name '$(SPACY_MODEL)*' -prune -type d -exec cp -R {} "$(SITE)" ';'; \
	} || { echo "$(SPACY_MODEL) cannot be downloaded (see $(VENV)/spacy.log), and micromamba did not get it." >&2; exit 1; }
	touch $@

$(VENV)/.video: $(VENV)/.language
	$(INSTALL) ".[video]"
	touch $@

$(VENV)/.beam: $(INSTALLED)
	$(INSTALL) ".[beam]"
	touch $@
