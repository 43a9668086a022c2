package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"subfleet/test/fleet"
	"subfleet/test/servers"
)

// metric is a scraped metric's type, and the values seen for each label.
type metric struct {
	kind   string
	labels map[string][]string
}

type scrape map[string]metric

func (s scrape) read(t *testing.T, url string) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(fleet.NewClient(t, url).Do("GET /metrics", nil)))
	require.NoError(t, err)
	for name, family := range families {
		if !strings.HasPrefix(name, "subfleet_") {
			continue
		}
		labels := map[string][]string{}
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				labels[label.GetName()] = append(labels[label.GetName()], label.GetValue())
			}
		}
		s[name] = metric{strings.ToLower(family.GetType().String()), labels}
	}
}

// matches returns the first group of each match.
func matches(pattern, text string) (groups []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}

// checkQuery checks the names in a PromQL query, and the labels shown of its result.
func (s scrape) checkQuery(t *testing.T, query string, shown []string) {
	grouped := matches(`(\w+)`, strings.Join(matches(`\bby \(([^)]*)\)`, query), " "))
	if len(grouped) > 0 {
		assert.Subset(t, grouped, shown, query)
	}
	selectors := regexp.MustCompile(`\b(up|\w+_\w+)\b(\{[^}]*\}|\()?`).FindAllStringSubmatch(strings.ReplaceAll(query, "$__rate_interval", ""), -1)
	selectors = slices.DeleteFunc(selectors, func(selector []string) bool { return selector[2] == "(" })
	assert.NotEmpty(t, selectors, query)
	for _, selector := range selectors {
		name, buckets := strings.CutSuffix(selector[1], "_bucket")
		found := s[name]
		assert.True(t, name == "up" || found.kind != "" && buckets == (found.kind == "histogram"), "no metric %s for %s", selector[1], query)
		// Prometheus adds job and instance.
		labels := append(slices.Collect(maps.Keys(found.labels)), "job", "instance")
		if buckets {
			labels = append(labels, "le")
		}
		assert.Subset(t, labels, slices.Concat(grouped, shown, matches(`(\w+)[=!][=~]?"`, selector[2])), query)
		// These list every value, even at zero.
		sources := map[string]string{"phase": "subfleet_worker_claims", "outcome": "subfleet_messages_total"}
		if name == "subfleet_subscribers" || name == "subfleet_subscriber_down" {
			sources["phase"] = "subfleet_subscribers"
		}
		for label, source := range sources {
			for _, values := range matches(label+`[=!][=~]?"([^"]*)"`, selector[2]) {
				assert.Subset(t, s[source].labels[label], strings.Split(values, "|"), query)
			}
		}
	}
}

func TestAlertsDashboardAndManualUseTheRealMetrics(t *testing.T) {
	s := newScene(t, 1)
	l, handler := s.plan("redis-streams", 1), newRecorder(t, http.StatusOK)
	l.subscribeWith(object{"http": object{"url": handler.url}}, nil)
	l.publish("one")
	l.await("a delivery and a lag", func(state fleet.State) bool { return state.Delivered == 1 && state.Lag != nil })
	unreachable := l.config(nil)
	unreachable["brokerConfig"].(object)["brokerConnection"] = l.Connection(fmt.Sprint("redis://127.0.0.1:", servers.FreePort(t)))
	s.Create("unreachable", unreachable)
	s.AwaitPhase("unreachable", "retrying")
	rejecting := s.plan("redis-streams", 1)
	rejecting.Answer(always(http.StatusUnprocessableEntity))
	rejecting.subscribe(nil).send(1)
	rejecting.await("a dead letter", func(state fleet.State) bool { return state.DeadLetters == 1 })
	s.Stop(rejecting.Name)
	scraped := scrape{}
	scraped.read(t, s.api.URL)
	scraped.read(t, s.workers[0].URL)

	file := func(path string) []byte {
		content, err := os.ReadFile("../../" + path)
		require.NoError(t, err)
		return content
	}
	manual := string(file("docs/observability.md"))
	documented := regexp.MustCompile("(?m)^\\| `(subfleet_\\w+)` \\| (\\w+) \\|([^|]*)\\|").FindAllStringSubmatch(manual, -1)
	unlisted := maps.Clone(scraped)
	for _, row := range documented {
		assert.Equal(t, scraped[row[1]].kind, row[2], row[1])
		assert.ElementsMatch(t, slices.Collect(maps.Keys(scraped[row[1]].labels)), matches(`(\w+)`, row[3]), row[1])
		delete(unlisted, row[1])
	}
	assert.Empty(t, unlisted, "docs/observability.md lacks these metrics")

	var alerts struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations map[string]string
			}
		}
	}
	require.NoError(t, yaml.Unmarshal(file("deploy/prometheus/alerts.yaml"), &alerts))
	var names []string
	for _, group := range alerts.Groups {
		for _, rule := range group.Rules {
			names = append(names, rule.Alert)
			scraped.checkQuery(t, rule.Expr, matches(`\$labels\.(\w+)`, fmt.Sprint(rule.Annotations)))
		}
	}
	require.NotEmpty(t, names)
	assert.Equal(t, names, matches("(?m)^\\| `(Subfleet\\w+)`", manual))

	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	require.NoError(t, json.Unmarshal(file("deploy/grafana/dashboard.json"), &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			scraped.checkQuery(t, target.Expr, matches(`\{\{(\w+)\}\}`, target.LegendFormat))
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			scraped.checkQuery(t, variable.Query, matches(`, (\w+)\)$`, variable.Query))
		}
	}
}
