package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestScaleCommand(t *testing.T) {
	t.Parallel()
	_, sh := startFleet(t)
	assert.Contains(t, sh.run(5, "scale", "orders", "3").notes, "no order would hold")
	sh.piping(fleetFile+"      delivery: {ordering: none}\n").run(0, "import", "--restart", "-")
	assert.Contains(t, sh.run(0, "scale", "orders", "3").out, "orders")
	assert.Regexp(t, `Replicas: +3\n`, sh.run(0, "describe", "orders").out)
	assert.Contains(t, sh.try("scale", "orders", "300").notes, "replicas")
	sh.run(4, "scale", "absent", "2")
}
