package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"subfleet/test/fleet"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

// BenchmarkScale prints what a fleet of three workers costs with many NATS
// subscribers. It runs once, whatever -benchtime says, and needs Linux.
func BenchmarkScale(b *testing.B) {
	for _, subscribers := range []int{1000, 10000} {
		b.Run(fmt.Sprint(subscribers), func(b *testing.B) { measureScale(b, subscribers) })
	}
}

func measureScale(b *testing.B, subscribers int) {
	postgres := servers.NewPostgres(b, "fsync=on", "synchronous_commit=on", "full_page_writes=on", "shared_buffers=128MB")
	api := fleet.StartAPI(b, postgres.URL)
	var workers []*fleet.Worker
	for i := range 3 {
		name := fmt.Sprint("worker-", i)
		workers = append(workers, fleet.StartWorker(b, postgres.URL+"&application_name="+name, name))
	}
	conn, err := pgx.Connect(b.Context(), postgres.URL)
	require.NoError(b, err)
	defer conn.Close(context.Background())
	count := func(query string, args ...any) (n int) {
		require.NoError(b, conn.QueryRow(b.Context(), query, args...).Scan(&n))
		return n
	}
	untilAllRun := func(began time.Time, gone string) time.Duration {
		fleet.Eventually(b, "all to run", func() bool {
			time.Sleep(50 * time.Millisecond)
			return count(`SELECT count(*) FROM claims c JOIN workers w ON w.id = c.worker_id WHERE c.phase = 'running' AND w.name <> $1`, gone) == subscribers
		})
		return time.Since(began)
	}
	row := func(what, format string, args ...any) {
		fmt.Printf("| %s | %s |\n", what, fmt.Sprintf(format, args...))
	}

	stream := traffic.NewStream(b, "nats", servers.NewNATS(b))
	shared := stream.Config(traffic.NewLedger(b, 1).URL, nil)
	shared["id"] = "shared"
	list := make([]fleet.Object, subscribers)
	for i := range list {
		list[i] = fleet.Object{"id": fmt.Sprint("s", i), "config": fleet.Object{
			"$ref":         []string{"/configurations/shared"},
			"brokerConfig": fleet.Object{"subscribeTopic": fleet.Object{"subjects": []string{fmt.Sprint("subject.", i)}}},
		}}
	}
	fmt.Printf("\n| Three workers | %d subscribers |\n|---|---|\n", subscribers)
	began := time.Now()
	api.Do("POST import", fleet.Object{"configurations": []fleet.Object{shared}, "subscribers": list})
	row("The import answers", "%.1f s", time.Since(began).Seconds())
	row("All are running", "%.1f s", untilAllRun(began, "").Seconds())

	time.Sleep(10 * time.Second)
	const idle = 20 * time.Second
	cpuBefore, _ := usage(b, workers)
	time.Sleep(idle)
	cpu, resident := usage(b, workers)
	row("Idle CPU of all workers", "%.1f%% of a core", 100*(cpu-cpuBefore)/idle.Seconds())
	row("Memory of all workers", "%d MiB", resident>>20)
	row("Database connections of a worker", "at most %d",
		count(`SELECT max(n) FROM (SELECT count(*) n FROM pg_stat_activity WHERE application_name LIKE 'worker-%' GROUP BY application_name) each`))

	anyID := func() string { return fmt.Sprint("s", rand.N(subscribers)) }
	row("Reading one, p99", "%s", p99(2000, func() { api.State(anyID()) }))
	row("A list filtered by id (111 found), p99", "%s", p99(100, func() { api.Do(fmt.Sprintf("GET subscribers?id=s%d.{0,2}", 1+rand.N(9)), nil) }))
	row("A list filtered by state (none found), p99", "%s", p99(100, func() { api.Do("GET subscribers?state.code=1", nil) }))
	var starts []time.Duration
	for range 200 {
		id := anyID()
		api.Client.Stop(id)
		began := time.Now()
		api.Client.Start(id)
		api.AwaitPhase(id, "running")
		starts = append(starts, time.Since(began))
	}
	row("Start request to subscribed, p99", "%s", percentile99(starts))
	began = time.Now()
	api.Do("GET export", nil)
	row("The export answers", "%.1f s", time.Since(began).Seconds())

	began = time.Now()
	workers[0].Kill()
	row("A killed worker's share runs again", "%.1f s", untilAllRun(began, workers[0].Name).Seconds())
}

func usage(b *testing.B, workers []*fleet.Worker) (cpuSeconds float64, resident int) {
	for _, w := range workers {
		process, err := procfs.NewProc(w.PID())
		require.NoError(b, err)
		stat, err := process.Stat()
		require.NoError(b, err)
		cpuSeconds += stat.CPUTime()
		resident += stat.ResidentMemory()
	}
	return cpuSeconds, resident
}

func p99(times int, do func()) string {
	took := make([]time.Duration, times)
	for i := range took {
		began := time.Now()
		do()
		took[i] = time.Since(began)
	}
	return percentile99(took)
}

func percentile99(took []time.Duration) string {
	slices.Sort(took)
	return fmt.Sprintf("%.1f ms", took[len(took)*99/100-1].Seconds()*1000)
}
