-- name: SumThroughput :many
SELECT date_bin(make_interval(secs => @step_seconds::integer), minute, 'epoch')::timestamptz AS time,
       sum(delivered)::bigint AS delivered, sum(filtered)::bigint AS filtered,
       sum(failures)::bigint AS failures, sum(dead_letters)::bigint AS dead_letters,
       coalesce(max(lag), -1)::bigint AS lag
FROM throughput_minutes
WHERE subscriber_id = @subscriber_id AND minute >= date_trunc('minute', @since::timestamptz) AND minute < @until::timestamptz
GROUP BY 1
ORDER BY 1;
