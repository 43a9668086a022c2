package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
)

// result is what one run measured. Each scenario fills in what its table shows.
type result struct {
	rate, perRequest float64
	// cpu is microseconds a message, or for idle subscribers percent of a core.
	// For a fleet it includes databaseCPU.
	cpu, databaseCPU float64
	// wal is in KiB a second.
	wal, sockets float64
	// memory is the peak resident size in MiB.
	memory                    float64
	p50, p99                  float64
	subscribers, startSeconds float64
}

type cell struct{ scenario, broker, contender string }

type column struct {
	title, format string
	of            func(result) float64
	// spread adds the range of the runs; ratio adds subfleet's figure over the row's.
	spread bool
	ratio  string
}

var (
	cpuColumn    = column{title: "CPU µs a message", format: "%.1f", of: func(r result) float64 { return r.cpu }, ratio: "CPU"}
	memoryColumn = column{title: "Peak MiB", format: "%.0f", of: func(r result) float64 { return r.memory }, ratio: "memory"}
	rateColumn   = column{title: "Messages a second", format: "%.0f", of: func(r result) float64 { return r.rate }, spread: true, ratio: "rate"}

	batchColumns = []column{
		rateColumn, cpuColumn, memoryColumn,
		{title: "Messages a request", format: "%.0f", of: func(r result) float64 { return r.perRequest }},
	}
	// ownColumns are those of the scenarios that show more than a rate and its cost.
	ownColumns = map[string][]column{
		"batch":   batchColumns,
		"lines":   batchColumns,
		"failing": batchColumns,
		"latency": {
			{title: "p50 ms", format: "%.2f", of: func(r result) float64 { return r.p50 }},
			{title: "p99 ms", format: "%.2f", of: func(r result) float64 { return r.p99 }, spread: true, ratio: "p99"},
			cpuColumn,
		},
		"idle": fleetColumns(column{title: "% of a core", format: "%.1f", of: cpuColumn.of, ratio: "CPU"}),
		"busy": append(fleetColumns(cpuColumn), column{title: rateColumn.title, format: "%.0f", of: rateColumn.of}),
	}
)

func fleetColumns(cpu column) []column {
	return []column{
		{title: "Subscribers", format: "%.0f", of: func(r result) float64 { return r.subscribers }},
		{title: "Seconds to start", format: "%.1f", of: func(r result) float64 { return r.startSeconds }},
		cpu,
		{title: "PostgreSQL's part", format: "%.1f", of: func(r result) float64 { return r.databaseCPU }},
		memoryColumn,
		{title: "Sockets", format: "%.0f", of: func(r result) float64 { return r.sockets }},
		{title: "WAL KiB a second", format: "%.1f", of: func(r result) float64 { return r.wal }},
	}
}

func columnsOf(scenario string) []column {
	if own, has := ownColumns[scenario]; has {
		return own
	}
	return []column{rateColumn, cpuColumn, memoryColumn}
}

type report struct {
	order    []cell
	runs     map[cell][]result
	failed   map[cell]int
	failures []error
}

func (r *report) add(c cell, outcome result, err error) {
	if r.runs == nil {
		r.runs, r.failed = map[cell][]result{}, map[cell]int{}
	}
	if !slices.Contains(r.order, c) {
		r.order = append(r.order, c)
	}
	name := fmt.Sprintf("%s, %s, %s", c.scenario, c.broker, c.contender)
	if err != nil {
		r.failed[c]++
		r.failures = append(r.failures, fmt.Errorf("%s: %w", name, err))
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		return
	}
	r.runs[c] = append(r.runs[c], outcome)
	var figures []string
	for _, column := range columnsOf(c.scenario) {
		figures = append(figures, column.title+" "+fmt.Sprintf(column.format, column.of(outcome)))
	}
	fmt.Fprintf(os.Stderr, "%s: %s\n", name, strings.Join(figures, "; "))
}

// print writes a Markdown table for each scenario that ran.
func (r *report) print(out io.Writer) {
	for _, scenario := range scenarios {
		var table strings.Builder
		for _, c := range r.order {
			if c.scenario == scenario.name {
				table.WriteString(row(r.figures(c)))
			}
		}
		if table.Len() == 0 {
			continue
		}
		titles := []string{"Broker", "Contender"}
		for _, column := range columnsOf(scenario.name) {
			titles = append(titles, column.title)
		}
		titles = append(titles, "subfleet over this")
		_, _ = fmt.Fprintf(out, "\n### %s\n\n%s%s%s", scenario.title, row(titles), row(slices.Repeat([]string{"---"}, len(titles))), &table)
	}
}

func (r *report) figures(c cell) []string {
	figures := []string{c.broker, c.contender}
	if failed := r.failed[c]; failed > 0 {
		figures[1] += fmt.Sprintf(" (%d failed)", failed)
	}
	var ratios []string
	for _, column := range columnsOf(c.scenario) {
		values := r.values(c, column)
		if len(values) == 0 {
			figures = append(figures, "")
			continue
		}
		median := quantile(values, 0.5)
		figure := fmt.Sprintf(column.format, median)
		if column.spread && len(values) > 1 {
			figure += fmt.Sprintf(" ("+column.format+" to "+column.format+")", slices.Min(values), slices.Max(values))
		}
		figures = append(figures, figure)
		if ours := r.values(cell{c.scenario, c.broker, "subfleet"}, column); column.ratio != "" && c.contender != "subfleet" && len(ours) > 0 {
			ratios = append(ratios, fmt.Sprintf("%s %.2fx", column.ratio, quantile(ours, 0.5)/median))
		}
	}
	return append(figures, strings.Join(ratios, ", "))
}

func (r *report) values(c cell, column column) (values []float64) {
	for _, run := range r.runs[c] {
		values = append(values, column.of(run))
	}
	return values
}

func row(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

// quantile sorts values, and interpolates between the two nearest.
func quantile(values []float64, q float64) float64 {
	slices.Sort(values)
	whole, part := math.Modf(q * float64(len(values)-1))
	return values[int(whole)]*(1-part) + values[min(int(whole)+1, len(values)-1)]*part
}
