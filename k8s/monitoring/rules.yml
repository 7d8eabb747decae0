# docs/monitoring.md gives each alert's remedy. One group, since rules read the ones above them.
groups:
  - name: repertory
    rules:
      # The replay service outlives its run, and so may actors. It also knows of a run whose
      # learner has died, and the learner knows of one that the service has yet to open.
      - record: run:repertory_active
        expr: group by (run) (repertory_replay_run_active == 1 or repertory_learner_weights_version)

      # Steps as they are taken, since a slow simulator's reach the learner in rare lumps. In
      # evolution, only the learner counts them.
      - record: run:repertory_env_steps:rate1m
        expr: |
          sum by (run) (rate(repertory_replay_steps_taken_total[1m]))
          unless on (run) repertory_learner_run_info{table="none"}
          or sum by (run) (rate(repertory_learner_env_steps_total[1m]))

      - record: run:repertory_updates:rate1m
        expr: sum by (run) (rate(repertory_learner_updates_total[1m]))

      - record: run_stage:repertory_learner_time:ratio
        expr: |
          sum by (run, stage) (rate(repertory_learner_time_seconds_total[1m]))
          / on (run) group_left ()
          (sum by (run) (rate(repertory_learner_time_seconds_total[1m])) > 0)

      - record: run_stage:repertory_actor_time:ratio
        expr: |
          sum by (run, stage) (rate(repertory_actor_time_seconds_total[1m]))
          / on (run) group_left ()
          (sum by (run) (rate(repertory_actor_time_seconds_total[1m])) > 0)

      - record: run:repertory_policy_lag_versions:mean1m
        expr: |
          sum by (run) (rate(repertory_learner_policy_lag_versions_sum[1m]))
          / (sum by (run) (rate(repertory_learner_policy_lag_versions_count[1m])) > 0)

      - record: run:repertory_env_faults:ratio10m
        expr: |
          sum by (run) (rate(repertory_actor_env_faults_total[10m]))
          / (
            sum by (run) (
              rate(repertory_actor_env_faults_total[10m]) + rate(repertory_actor_episodes_total[10m])
            ) > 0
          )

      # The first of these that holds, as in `repertory status`.
      - record: run_stage:repertory_bottleneck
        expr: |
          label_replace(
            group by (run) (run_stage:repertory_learner_time:ratio{stage="waiting"} < 0.15),
            "stage", "learner", "", ""
          )
          or on (run) group by (run, stage) (
            topk by (run) (
              1, avg_over_time(repertory_replay_bottleneck{stage=~"network|replay"}[1m]) > 0.5
            )
          )
          or on (run) label_replace(
            group by (run) (rate(process_cpu_seconds_total{service="replay"}[1m]) > 0.8),
            "stage", "replay", "", ""
          )
          or on (run) label_replace(
            group by (run) (run_stage:repertory_learner_time:ratio), "stage", "actors", "", ""
          )

      - alert: RepertoryNoActors
        expr: max by (run, instance) (repertory_replay_actors) == 0 and on (run) run:repertory_active
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.run }} waits, since no actor is connected to {{ $labels.instance }}."

      - alert: RepertoryNoDevices
        expr: |
          sum by (run) (repertory_replay_devices{state="away"}) > 0
          unless on (run) repertory_replay_devices{state="present"} > 0
          and on (run) run:repertory_active
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.run }} waits, since none of its devices is in touch."

      # A slow simulator may go for hours without a block, and for minutes without a step. So may
      # an evaluation, a generation, or a device, whose absence has its own alert.
      - record: run:repertory_actors_at_work
        expr: |
          group by (run) (
            rate(repertory_replay_steps_taken_total[1m]) > 0
            or repertory_replay_copies_at_work > 0
            or repertory_replay_devices > 0
            or rate(repertory_actor_time_seconds_total{stage="jobs"}[1m]) > 0
          )
          and on (run) repertory_replay_run_active == 1

      # Actors go on for as long as their credit lasts, so their work only excuses a learner that
      # is alive, and waits for it.
      - alert: RepertoryLearnerStalled
        expr: |
          run:repertory_active
          unless on (run) rate(repertory_learner_env_steps_total[1m]) > 0
          unless on (run) run:repertory_updates:rate1m > 0
          unless on (run) (
            run:repertory_actors_at_work
            and on (run) run_stage:repertory_learner_time:ratio{stage="waiting"} > 0
          )
          unless on (run) repertory_replay_actors == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "The learner of {{ $labels.run }} is gone, or has done nothing for 10 minutes."

      # A learner waits by design during warm-up, without a table, and for a slow simulator.
      - alert: RepertoryLearnerStarved
        expr: |
          max by (run) (run_stage:repertory_learner_time:ratio{stage="waiting"}) > 0.8
          and on (run) rate(repertory_learner_updates_total[5m]) > 0
          and on (run) repertory_learner_run_info{table!="none"}
          unless on (run) (
            min by (run) (avg_over_time(repertory_replay_simulator_sets_pace[5m])) > 0.5
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            The learner of {{ $labels.run }} waits for {{ $value | humanizePercentage }} of its time.

      # A buffer is trained on for far longer than any lag, so only a queue's matters.
      - alert: RepertoryLagTooHigh
        expr: |
          run:repertory_policy_lag_versions:mean1m > 4
          and on (run) repertory_learner_run_info{table="queue"}
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.run }} trains on-policy on blocks that are {{ $value | humanize }} versions old.

      # A buffer fills by design. What is worth telling is that its bytes run out before its rows.
      - alert: RepertoryReplayNearBudget
        expr: |
          max by (run) (repertory_replay_table_rows / repertory_replay_table_capacity_rows) > 0.9
          and min by (run) (repertory_replay_table_capacity_rows)
            < 0.9 * max by (run) (repertory_learner_shard_budget_rows)
          and on (run) repertory_learner_run_info{table="buffer"}
        for: 1m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.run }} is about to use up replay.bytes, short of replay.rows."

      - alert: RepertoryEnvironmentErrors
        expr: run:repertory_env_faults:ratio10m > 0.01 and on (run) run:repertory_active
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the episodes of {{ $labels.run }} end in an error.

      # Differences only, since returns have any sign and scale. A run that has learned nothing
      # has a range too, of noise, but its mean moves by far less than its episodes differ.
      - record: run:repertory_return_drop
        expr: |
          max by (run) (repertory_learner_training_return{statistic="highest"})
          - max by (run) (repertory_learner_return{kind="training"})

      - alert: RepertoryReturnCollapsed
        expr: |
          run:repertory_return_drop > 0.5 * (
            max by (run) (repertory_learner_training_return{statistic="highest"})
            - max by (run) (repertory_learner_training_return{statistic="lowest"})
          )
          and run:repertory_return_drop
            > max by (run) (repertory_learner_training_return{statistic="deviation"})
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The return of {{ $labels.run }} is {{ $value | humanize }} below its highest."
