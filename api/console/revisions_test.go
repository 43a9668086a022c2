package console_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"subfleet/api/apitest"
)

func TestApplyIsTiedToItsPreviewAndCanBeRolledBack(t *testing.T) {
	t.Parallel()
	s := newScene(t, apitest.NoAuth)
	const file = `configurations: [{id: careful, delivery: {concurrency: %s}}]`
	s.Do("POST import", fmt.Sprintf(file, "11")).Is(200)

	b := openBrowser(t, s.URL)
	b.click("Import")
	b.fill("yaml", fmt.Sprintf(file, `"${CALLS}"`))
	b.fill("variables", "CALLS=33")
	b.click("Preview")
	b.sees("delivery.concurrency 11 33")
	s.Do("POST import", fmt.Sprintf(file, "22")).Is(200)
	b.click("Apply")
	b.sees("the fleet changed after the preview")
	b.click("Apply")
	b.sees("The file is imported")

	b.visit("#/configurations/careful")
	b.sees("delivery.concurrency 22 33")
	b.click("Roll back", "11 22")
	b.sees("delivery.concurrency 33 22")
	b.click("Roll back")
	b.sees("Rolled back to revision 2")
	assert.Contains(t, s.Do("GET configurations/careful").Body, `"concurrency":22`)
}
