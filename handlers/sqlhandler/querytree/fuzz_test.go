package querytree

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// The sql handler's tests have the trees of a real server. No other text may cause a panic or a hang.
func FuzzRead(f *testing.F) {
	const cast = `({QUERY :rtable ({RANGETBLENTRY :relid 7 :alias :a\ \{b}) :targetList ({TARGETENTRY :expr {FUNCEXPR :funcresulttype 1700
:funcformat 2 :args ({PARAM :paramkind 0 :paramid 2} {CONST :constvalue 4 [ 6 0 -56 0 0 0 0 0 ]})}})})`
	assert.Equal(f, Findings{Casts: []Cast{{1, 1700, 200<<16 + 6}}, Relations: []uint32{7}}, Read(cast))
	f.Add(cast)
	f.Add(`{FUNCEXPR :funcformat 2 :args ({VAR :varlevelsup 3 :varno 1}`)
	f.Fuzz(func(t *testing.T, tree string) { assert.NotContains(t, Read(tree).Relations, uint32(0)) })
}
