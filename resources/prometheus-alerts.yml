# Alert rules for `gpumon watch --prometheus`. gpumon has already waited before it gives a verdict.
# It then looks for the cause before it alerts, which each short `for` allows for.
groups:
  - name: gpumon
    rules:
      - alert: TrainingOnTheCpu
        expr: gpumon_job_verdict{verdict="cpu-only"} == 1
        for: 10s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.instance }} (host {{ $labels.host }}) is training on the CPU"
          description: "On {{ $labels.instance }}, run: gpumon doctor --host {{ $labels.host }} --pid {{ $labels.pid }}"
      - alert: GpuKeptWaiting
        expr: gpumon_job_verdict{verdict="underfed"} == 1
        for: 10s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.instance }} (host {{ $labels.host }}) is keeping the GPU waiting"
          description: "On {{ $labels.instance }}, run: gpumon why --host {{ $labels.host }} {{ $labels.pid }}"
      - alert: TrainingStalled
        expr: gpumon_job_verdict{verdict="stalled"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.instance }} (host {{ $labels.host }}) has stalled"
          description: "On {{ $labels.instance }}, run: gpumon why --host {{ $labels.host }} {{ $labels.pid }}"
      - alert: DriverCompiling
        expr: gpumon_job_verdict{verdict="compiling"} == 1
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.instance }} (host {{ $labels.host }}) waits for the driver to compile"
      - alert: GpuDriverFailing
        expr: gpumon_driver_state{state="failing"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The GPU of {{ $labels.host }}, watched by {{ $labels.instance }}, cannot be read"
      - alert: GpuTooHot
        # Some laptops give heat as the reason on a cool card.
        expr: >-
          avg_over_time(gpumon_gpu_throttled{reason="heat"}[5m]) > 0.5
          unless ignoring (reason) max_over_time(gpumon_gpu_temperature_celsius[5m]) < 75
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.model }} on {{ $labels.instance }} (host {{ $labels.host }}) slows itself down for heat"
      - alert: IdleJobHoldsGpuMemory
        expr: >-
          gpumon_job_gpu_memory_bytes > 1e9
          and ignoring (verdict) gpumon_job_verdict{verdict="idle"} == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.instance }} (host {{ $labels.host }}) idles, and holds {{ $value | humanize1024 }}B"
      - alert: JobFailed
        expr: time() - gpumon_ending_time_seconds{outcome=~"crashed|killed",was_training="true"} < 900
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.script }} on {{ $labels.instance }} (host {{ $labels.host }}): {{ $labels.outcome }}, {{ $labels.cause }}"
      - alert: RunningOut
        expr: gpumon_job_full_in_seconds
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} on {{ $labels.instance }} (host {{ $labels.host }}): {{ $labels.condition }}, in {{ $value | humanizeDuration }}"
