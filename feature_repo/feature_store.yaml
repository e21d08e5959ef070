project: failsoft_shop
# The class behind `local`. Under that name, `feast apply` notes SQLite's absolute path, and then
# fails in a moved workspace and drops the original's tables from a copied one.
provider: feast.infra.passthrough_provider.PassthroughProvider
registry: data/registry.db
offline_store:
  type: file
online_store:
  type: sqlite
  path: data/online.db
entity_key_serialization_version: 3
