package cli_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/api/apitest"
	"subfleet/api/auth"
	"subfleet/api/wire"
)

func TestPauseResumeAndDeleteTakeThePlanOfTheirDryRun(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	sh := shellOf(t, node, auth.Admin)
	node.Do("POST import", `subscribers: [{id: a, config: {factory: {id: nats}, subscribeTopic: {subjects: [s]}, handler: {log: {}}}}]`).Is(200)
	planOf := func(shown string, args ...string) string {
		out := sh.run(0, append(args, "--dry-run")...).out
		assert.Regexp(t, shown, out)
		plan := regexp.MustCompile(`Plan: +(\S+)`).FindStringSubmatch(out)
		require.NotNil(t, plan, out)
		return plan[1]
	}
	pause := planOf("pause subscriber a", "pause")
	sh.run(0, "pause", "--plan", pause)
	sh.run(6, "resume", "--plan", pause)
	planOf("resume subscriber a", "resume", "--wait")

	purge := planOf("Dead letters discarded: +0", "delete", "a", "--purge")
	node.AddDeadLetters("a", "bad", 2)
	sh.run(6, "delete", "a", "--purge", "--plan", purge)
	sh.run(5, "delete", "a", "b", "--dry-run")
	sh.run(0, "delete", "a", "--purge", "--plan", planOf("Dead letters discarded: +2", "delete", "a", "--purge"))
	sh.run(4, "get", "a")
}

func TestAnImportDiscardsMoreThanItsPlanOnlyIfTold(t *testing.T) {
	t.Parallel()
	node := apitest.Start(t)
	sh := shellOf(t, node, auth.Admin)
	node.Do("POST import", `bus: {topics: [{id: t, public: true}], clients: [{id: c, subscriptions: [{topic: t}]}]}`).Is(200)
	const file = `bus: {clients: [{id: c}]}`
	plan := apitest.Decode[wire.Report](node.Do("POST import?dryRun=true", file).Is(200)).Plan
	sh.run(0, "bus", "publish", "t", "later")
	sh.piping(file).run(6, "import", "-", "--plan", plan)
	sh.piping(file).run(0, "import", "-", "--plan", plan, "--discard-more")
}
