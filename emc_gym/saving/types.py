"""The classes of this package that can be stored. Names never change; the classes may move or be renamed."""

_RECURRENT = "emc_gym.models.recurrent"
_SUMMARY = "emc_gym.models.summary"

TYPES = {
    "cost": "emc_gym.cost:Cost",
    "delay-table": "emc_gym.cost:DelayTable",
    "schema": "emc_gym.data.schema:Schema",
    "task": "emc_gym.data.tasks.gaussian:GaussianTask",
    "binary-task": "emc_gym.data.tasks.binary:BinaryTask",
    "conditional-network": "emc_gym.models.dependence.network:ConditionalNetwork",
    "independence": "emc_gym.models.dependence.base:Independence",
    "markov-chain": "emc_gym.models.dependence.markov:MarkovChain",
    "bayes": "emc_gym.models.bayes:Bayes",
    "fingerprints": "emc_gym.models.fingerprints:Fingerprints",
    "lstm": f"{_RECURRENT}.lstm:LSTM",
    "raw": f"{_RECURRENT}.raw:Raw",
    "torch-model": f"{_RECURRENT}.torch_model:TorchModel",
    "scaler": f"{_RECURRENT}.scaling:Scaler",
    "training": f"{_RECURRENT}.settings:Training",
    "blend": f"{_SUMMARY}.blend:Blend",
    "chain": f"{_SUMMARY}.chain:ChainModel",
    "ensemble": f"{_SUMMARY}.ensemble:Ensemble",
    "boosted-member": f"{_SUMMARY}.boosting:BoostedMember",
    "convolutions": f"{_SUMMARY}.convolutions:Convolutions",
    "forest-member": f"{_SUMMARY}.forest:ForestMember",
    "linear-member": f"{_SUMMARY}.linear:LinearMember",
    "pooled": f"{_SUMMARY}.member:Pooled",
    "forest": f"{_SUMMARY}.staged:Forest",
    "linear-chain": f"{_SUMMARY}.chain:LinearChain",
    "pooling-networks": f"{_SUMMARY}.networks:PoolingNetworks",
    "robust-scaler": f"{_SUMMARY}.scaling:RobustScaler",
    "running-features": f"{_SUMMARY}.features:RunningFeatures",
    "scikit-learn": f"{_SUMMARY}.staged:SklearnModel",
    "trees": f"{_SUMMARY}.trees:Trees",
}

# Our own torch modules. A user's is stored by its class name alone, and must be given when the file is loaded.
MODULES = {
    "gru": f"{_RECURRENT}.modules:GRU",
    "wide-deep": f"{_RECURRENT}.modules:WideDeep",
    "tcn": f"{_RECURRENT}.modules:TCN",
    "transformer": f"{_RECURRENT}.modules:Transformer",
}
