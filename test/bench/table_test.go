package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"subfleet/message"
	"subfleet/test/fleet"
	"subfleet/test/postgrestest"
	"subfleet/test/servers"
	"subfleet/test/traffic"
)

var (
	tableSubfleet   = flag.String("subfleet", "../../bin/subfleet", "The subfleet binary.")
	tableBento      = flag.String("bento", "", "The Bento binary. Left out, Bento does not run.")
	tableConnect    = flag.String("connect", "", "A folder with Kafka Connect's jars in libs, and Debezium's JDBC sink under plugins. Left out, it does not run.")
	tableWorks      = flag.String("works", "upsert,insert,debezium,wide,large,bad", "What to write.")
	tableContenders = flag.String("contenders", "subfleet,exactlyOnce,limit,bento,connect", "Who writes it.")
	tableRuns       = flag.Int("runs", 3, "Rounds, in each of which every contender runs once.")
	tableDelivery   = flag.String("delivery", "{}", "JSON of subfleet's delivery, for experiments.")
	tableProfile    = flag.String("profile", "", "A file for a CPU profile of subfleet's last run.")
)

// tableWork is a backlog, and the table that it must end in.
type tableWork struct {
	name           string
	messages, rows int
	noteBytes      int
	// extraColumns come on top of the usual six.
	extraColumns int
	debezium     bool
	// One in badEvery messages breaks a check of the table, if it is not 0.
	badEvery int
	// compared means that the peers and the limit run too.
	compared bool
}

var allTableWorks = []tableWork{
	{name: "upsert", messages: 400_000, rows: 150_000, noteBytes: 150, compared: true},
	{name: "insert", messages: 400_000, rows: 400_000, noteBytes: 150, compared: true},
	{name: "debezium", messages: 200_000, rows: 75_000, noteBytes: 150, debezium: true},
	{name: "wide", messages: 100_000, rows: 37_500, noteBytes: 150, extraColumns: 44},
	{name: "large", messages: 6000, rows: 2250, noteBytes: 64 << 10},
	{name: "bad", messages: 100_000, rows: 37_500, noteBytes: 150, badEvery: 100},
}

func (w *tableWork) inserts() bool { return w.rows == w.messages }

// idOf scatters the rows. None comes twice in a batch, so nobody gains by merging changes.
func (w *tableWork) idOf(n int) int { return n * 7919 % w.rows }

func (w *tableWork) isBad(n int) bool { return w.badEvery > 0 && n%w.badEvery == w.badEvery/2 }

func (w *tableWork) message(n int) message.Message {
	amount := float64(n%100_000) / 100
	if w.isBad(n) {
		amount = -1
	}
	body := fmt.Appendf(nil, `{"id":%d,"seq":%d,"name":"customer %[1]d","amount":%.2[3]f,"active":%[4]t,"note":"%[5]s"`, w.idOf(n), n, amount, n%2 == 0, noteText[n%1000:][:w.noteBytes])
	for i := range w.extraColumns {
		body = fmt.Appendf(body, []string{`,"c%d":%d`, `,"c%d":"text %d"`}[i%2], i, n+i)
	}
	if body = append(body, '}'); w.debezium {
		body = fmt.Appendf(nil, `{"before":null,"after":%s,"source":{"version":"3.3.1.Final","connector":"postgresql","name":"shop","ts_ms":1769846400000,`+
			`"snapshot":"false","db":"shop","sequence":"[\"%d\",\"%[2]d\"]","ts_us":1769846400000000,"ts_ns":1769846400000000000,"schema":"public","table":"events",`+
			`"txId":%[2]d,"lsn":%[2]d,"xmin":null},"transaction":null,"op":"u","ts_ms":1769846400000,"ts_us":1769846400000000,"ts_ns":1769846400000000000}`, body, n)
	}
	return message.Message{Key: fmt.Append(nil, w.idOf(n)), Body: body}
}

// noteText does not compress well, as real large values do not.
var noteText = func() (text []byte) {
	for len(text) < 66<<10 {
		text = append(text, servers.Name("")...)
	}
	return text
}()

func (w *tableWork) schema() string {
	columns := "id bigint PRIMARY KEY, seq bigint, name text, amount double precision, active boolean, note text"
	for i := range w.extraColumns {
		columns += fmt.Sprintf([]string{", c%d bigint", ", c%d text"}[i%2], i)
	}
	if w.badEvery > 0 {
		columns += ", CHECK (amount >= 0)"
	}
	return "DROP TABLE IF EXISTS events; CREATE TABLE events (" + columns + ")"
}

// tableTrial is one work on its servers.
type tableTrial struct {
	tableWork
	b      *testing.B
	kafka  *servers.KafkaBroker
	target *postgrestest.Database
	stream *traffic.Stream
	// ending is true once the last messages are in, and complete once every row has its last value.
	ending, complete string
}

// BenchmarkTable measures Kafka into a table, and prints Markdown.
func BenchmarkTable(b *testing.B) {
	kafka := servers.NewKafkaForSpeed(b)
	target := postgrestest.Connect(b, servers.NewPostgres(b, "fsync=on", "full_page_writes=on").URL)
	connect := &connectPeer{b: b}
	lines := []string{"| Work | Contender | Rows a second (least–most) | CPU µs a row | Peak MiB | subfleet's rate over it |", "|---|---|---|---|---|---|"}
	for _, work := range allTableWorks {
		if !slices.Contains(strings.Split(*tableWorks, ","), work.name) {
			continue
		}
		trial := &tableTrial{tableWork: work, b: b, kafka: kafka, target: target, stream: traffic.NewStream(b, "kafka", kafka.Broker)}
		trial.publish()
		contenders := slices.DeleteFunc(strings.Split(*tableContenders, ","), func(name string) bool {
			return name != "subfleet" && !work.compared || name == "bento" && *tableBento == "" || name == "connect" && *tableConnect == ""
		})
		starters := map[string]tableStarter{
			"subfleet": trial.subfleet(false), "exactlyOnce": trial.subfleet(true), "limit": trial.limit, "bento": trial.bento, "connect": connect.starter(trial),
		}
		if slices.Contains(contenders, "connect") {
			// This run only lets the JVM compile.
			trial.run(starters["connect"])
		}
		runs := map[string][]result{}
		for round := range *tableRuns {
			for turn := range contenders {
				name := contenders[(turn+round)%len(contenders)]
				outcome := trial.run(starters[name])
				fmt.Fprintf(os.Stderr, "%s, %s: %.0f rows/s, %.1f µs, %.0f MiB\n", work.name, name, outcome.rate, outcome.cpu, outcome.memory)
				runs[name] = append(runs[name], outcome)
			}
		}
		for _, name := range contenders {
			lines = append(lines, tableLine(work.name, name, runs))
		}
	}
	fmt.Println("\n" + strings.Join(lines, "\n"))
}

func tableLine(work, contender string, runs map[string][]result) string {
	at := func(name string, of column, share float64) float64 {
		values := []float64{}
		for _, run := range runs[name] {
			values = append(values, of.of(run))
		}
		return quantile(values, share)
	}
	rate, ratio := at(contender, rateColumn, 0.5), "-"
	if runs["subfleet"] != nil {
		ratio = fmt.Sprintf("%.2f", at("subfleet", rateColumn, 0.5)/rate)
	}
	return fmt.Sprintf("| %s | %s | %.0f (%.0f–%.0f) | %.1f | %.0f | %s |", work, contender, rate, at(contender, rateColumn, 0), at(contender, rateColumn, 1),
		at(contender, cpuColumn, 0.5), at(contender, memoryColumn, 0.5), ratio)
}

func (trial *tableTrial) publish() {
	last := map[int]int{}
	var batch []message.Message
	for n := range trial.messages {
		if !trial.isBad(n) {
			last[trial.idOf(n)] = n
		}
		if batch = append(batch, trial.message(n)); len(batch)*trial.noteBytes > 1<<20 || n == trial.messages-1 {
			check(trial.b, trial.stream.Publish(trial.b.Context(), batch...))
			batch = nil
		}
	}
	sum := 0
	for _, n := range last {
		sum += n
	}
	// Each of the four partitions has some of the last 40.
	var pairs []string
	for n := trial.messages - 40; n < trial.messages; n++ {
		pairs = append(pairs, fmt.Sprintf("(%d, %d)", trial.idOf(n), n))
	}
	trial.ending = "SELECT count(*) = 40 FROM (VALUES " + strings.Join(pairs, ", ") + ") v (i, n) WHERE (SELECT seq FROM events WHERE id = i) = n"
	trial.complete = fmt.Sprintf("SELECT count(*) = %d AND sum(seq) = %d FROM events", len(last), sum)
}

// tableStarter starts a contender until t ends. It returns the process to measure, or nil.
type tableStarter func(t servers.T) *servers.Process

// run times a contender from its first row to its last.
func (trial *tableTrial) run(start tableStarter) (outcome result) {
	trial.target.Run(trial.schema())
	trial.target.Run("CHECKPOINT")
	check(trial.b, servers.Standalone(func(t servers.T) {
		process := start(t)
		await := func(query string) (at time.Time, used usage) {
			fleet.Eventually(t, query, func() bool {
				time.Sleep(5 * time.Millisecond)
				if at = time.Now(); process != nil {
					used = readUsage(t, process)
				}
				return trial.target.Text(query) == "true"
			})
			return at, used
		}
		began, before := await("SELECT EXISTS (SELECT FROM events)")
		await(trial.ending)
		ended, after := await(trial.complete)
		count := float64(trial.messages)
		outcome = result{rate: count / ended.Sub(began).Seconds(), cpu: (after.cpuSeconds - before.cpuSeconds) * 1e6 / count, memory: after.peakMiB}
	}))
	return outcome
}

func (trial *tableTrial) mode() string {
	if trial.inserts() {
		return "insert"
	}
	return "upsert"
}
