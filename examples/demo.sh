#!/usr/bin/env bash
# demo.sh FLOTILLA FOLDER: trains a click model on synthetic data, in a cluster on this machine.
set -euo pipefail
flotilla=$1
folder=$2

"$flotilla" generate --rows 600000 --seed 1 --output "$folder/train.tsv" --overwrite >/dev/null
best=$("$flotilla" generate --rows 100000 --seed 2 --output "$folder/test.tsv" --overwrite | jq .best_auc)

"$flotilla" train --data "$folder/train.tsv" --eval-data "$folder/test.tsv" --format criteo \
  --model dnn --server-num 2 --worker-num 2 --output "$folder/out" --overwrite >/dev/null

read -r examples seconds auc < <(
  jq -r '[.examples, .train_seconds, .eval.auc] | @tsv' "$folder/out/summary.json"
)
export LC_ALL=C
printf 'Trained on %d rows in %.1f s, with 2 servers and 2 trainers.\n' "$examples" "$seconds"
printf 'Held-out AUC: %.4f (best possible: %.4f)\n' "$auc" "$best"
printf 'The model, summary and logs are in %s\n' "$folder/out"
