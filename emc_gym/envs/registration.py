"""The environment ids: presets over one env."""

import gymnasium as gym

PRESETS: dict[str, dict[str, str]] = {
    "EMC-v0": {},
    "EMC-Evidence-v0": {"dataset": "evidence", "model": "bayes"},
    "EMC-Cascade-v0": {"dataset": "cascade", "model": "bayes"},
    "EMC-Cue-v0": {"dataset": "cue", "model": "bayes"},
    "EMC-Shared-v0": {"dataset": "shared", "model": "bayes"},
    "EMC-Chain-v0": {"dataset": "chain", "model": "bayes"},
    "EMC-HAR-v0": {"dataset": "har"},
    "EMC-ExtraSensory-v0": {"dataset": "extrasensory"},
    "EMC-ICU-v0": {"dataset": "icu"},
    "EMC-Sepsis-v0": {"dataset": "sepsis", "model": "ensemble"},
}


def register_envs() -> None:
    for env_id, arguments in PRESETS.items():
        gym.register(
            env_id,
            entry_point="emc_gym.envs:EMCEnv",
            vector_entry_point="emc_gym.envs:EMCVectorEnv",
            kwargs=arguments,
        )
