package table_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"subfleet/test/postgrestest"
)

func TestBatchesOfAnySizeDoWhatTheirMessagesWouldOneByOne(t *testing.T) {
	t.Parallel()
	d := postgrestest.New(t, "CREATE TABLE t (id int PRIMARY KEY, a int, b int, c int DEFAULT -1)")
	handler, random := open(d, nil), rand.New(rand.NewPCG(1, 2))
	type row = map[string]*int
	model := map[string]row{}
	for range 100 {
		var bodies []string
		for range 1 + random.IntN(40) {
			id := random.IntN(12)
			key := strconv.Itoa(id)
			if random.IntN(6) == 0 {
				delete(model, key)
				bodies = append(bodies, "delete "+key)
				continue
			}
			members := row{"id": &id}
			for _, name := range []string{"a", "b", "c"} {
				if choice := random.IntN(4); choice < 2 {
					members[name] = []*int{nil, new(random.IntN(1000))}[choice]
				}
			}
			if model[key] == nil {
				model[key] = row{"a": nil, "b": nil, "c": new(-1)}
			}
			maps.Copy(model[key], members)
			body, _ := json.Marshal(members)
			bodies = append(bodies, string(body))
		}
		mustSend(t, handler, bodies...)
		want, _ := json.Marshal(model)
		require.JSONEq(t, string(want), d.Text("SELECT coalesce(json_object_agg(id, t), '{}') FROM t"), bodies)
	}
}

func TestANumberReadsBackEqualOrIsRefused(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	digits := func(most int) (text string) {
		for range 1 + random.IntN(most) {
			text += string("0001234599"[random.IntN(10)])
		}
		return text
	}
	d := postgrestest.New(t, "")
	for _, sqlType := range []string{"smallint", "bigint", "numeric", "numeric(12, 3)", "money", "real", "float8", "text", "jsonb"} {
		d.Run("DROP TABLE IF EXISTS t; CREATE TABLE t (sent text, v " + sqlType + ")")
		var bodies []string
		for range 300 {
			most := 1 + random.IntN(12)
			number := []string{"", "-"}[random.IntN(2)] + "1" + digits(most) + []string{"", "." + digits(most), "e" + strconv.Itoa(random.IntN(12)-6)}[random.IntN(3)]
			bodies = append(bodies, fmt.Sprintf(`{"sent": "%s", "v": %[1]s}`, number))
		}
		stored := 0
		for _, result := range send(t, open(d, nil), bodies...) {
			if require.Contains(t, outcomes{done, rejected}, result.Outcome); result.Outcome == done {
				stored++
			}
		}
		assert.Greater(t, stored, 10, sqlType)
		same := "v::text::numeric = sent::numeric"
		switch sqlType {
		case "money":
			same = "v::numeric = sent::numeric"
		case "real", "float8":
			// A float is also the same if it gives the number back when printed with as many digits.
			nines := `repeat('9', length(trim(BOTH '0' FROM translate(split_part(sent, 'e', 1), '-.', ''))) - 1)`
			same += " OR to_char(v, '9.' || " + nines + " || 'EEEE')::numeric = sent::numeric"
		}
		assert.Empty(t, d.Rows("(SELECT * FROM t WHERE NOT ("+same+"))"), sqlType)
	}
}
