# Example rules for Prometheus's rule_files. They expect the scrape jobs
# subfleet-api and subfleet-worker. docs/observability.md explains each alert.
groups:
  - name: subfleet-subscribers
    rules:
      - alert: SubfleetSubscriberStalled
        expr: max by (subscriber) (subfleet_subscriber_phase{phase="stalled"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The backlog of {{ $labels.subscriber }} does not move."
          description: "Its state gives the reason, and the messages that block it."

      - alert: SubfleetSubscriberNotConsuming
        expr: max by (subscriber) (subfleet_subscriber_phase{phase=~"retrying|starting"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subscriber }} has waited five minutes for its broker or its handler."
          description: "Its state gives the last error."

      - alert: SubfleetSubscribersWithoutWorker
        expr: max by (phase) (subfleet_subscribers{phase=~"pending|failed"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} subscribers are {{ $labels.phase }}."
          description: "Their states say what no worker has, or what went wrong."

      - alert: SubfleetBacklogGrowing
        expr: |
          sum by (subscriber) (subfleet_subscriber_lag_messages) > 10000
          and sum by (subscriber) (deriv(subfleet_subscriber_lag_messages[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subscriber }} is {{ $value | humanize }} messages behind, and falls further."
          description: "Raise delivery.concurrency, turn on batches, or speed the handler up."

      - alert: SubfleetKeysBlocked
        expr: sum by (subscriber) (subfleet_subscriber_blocked_keys) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subscriber }} has {{ $value | humanize }} keys that a failing message holds."
          description: "Read its parked messages. Mend the handler, or skip them."

      - alert: SubfleetMessageHeld
        expr: max by (subscriber) (subfleet_subscriber_oldest_unacknowledged_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subscriber }} has held a message for {{ $value | humanizeDuration }}."
          description: "See blocked in its state. Mend the handler, or skip the message."

      # These two go by broker, since not every subscriber has series of its own.
      - alert: SubfleetDeadLetters
        expr: sum by (broker) (increase(subfleet_messages_total{outcome="dead_letter"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages from {{ $labels.broker }} became dead letters."
          description: "List them by cause, mend that, and redrive them."

      - alert: SubfleetMessagesLost
        expr: sum by (broker) (increase(subfleet_messages_total{outcome="lost"}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.broker }} lost messages before they were delivered."
          description: "The subscriber's warning gives the cause, such as the broker's retention."

  - name: subfleet-nodes
    rules:
      - alert: SubfleetNoWorker
        expr: absent(subfleet_worker_lease_held == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No worker holds a lock in PostgreSQL."
          description: "Check that workers run, and that they reach the database."

      - alert: SubfleetNodeDown
        expr: up{job=~"subfleet-.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          description: "Other workers take over a lost worker's subscribers, if they can run them."

      - alert: SubfleetWorkerWithoutDatabase
        expr: subfleet_worker_lease_held == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no lock in PostgreSQL, and takes no subscribers."
          description: "Its log says why."

      - alert: SubfleetWorkerLosesItsLock
        expr: increase(subfleet_worker_leases_lost_total[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its lock, which may repeat messages."
          description: "Look for CPU starvation on the worker, or a poor path to PostgreSQL."

      - alert: SubfleetAPIErrors
        expr: |
          sum by (instance) (rate(subfleet_api_requests_total{status=~"5.."}[5m]))
          / sum by (instance) (rate(subfleet_api_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of its requests."
          description: "Its log says why. Delivery does not depend on API nodes."
