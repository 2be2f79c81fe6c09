#!/usr/bin/env bash
# Readies a volume of PostgreSQL 17 for the image of version 18, and deletes nothing.
# It dumps the database, and moves the dump and the old files into the volume's folder `.17`.
# Run it in the old image, with the services stopped: see Upgrading in docs/operations.md.
set -euo pipefail
cd "$PGDATA"

if [ ! -f PG_VERSION ]; then
  echo "This volume holds no database to move. Nothing was changed." >&2
  exit 1
fi

if [ ! -f .17/optsweep.dump ]; then
  mkdir -p .17
  pg_ctl start --wait --timeout 3600 --options "-c listen_addresses='' -k /tmp" </dev/null
  pg_dump --host /tmp --username optsweep --format custom --file .17/unfinished.dump optsweep
  pg_ctl stop --wait --timeout 3600
  mv .17/unfinished.dump .17/optsweep.dump
fi

# PG_VERSION goes last. Until then the new image refuses to start, and this can be run again.
find . -mindepth 1 -maxdepth 1 ! -name .17 ! -name PG_VERSION -exec mv --target-directory .17 {} +
mv PG_VERSION .17/
echo "The dump and the old files are in the volume's folder .17."
