"""Blocking access to a Feast online store, for the commands that list, write or delete its keys."""

import sqlite3

from redis.exceptions import RedisClusterException, RedisError

STORE_ERRORS = (RedisError, RedisClusterException, sqlite3.Error)
