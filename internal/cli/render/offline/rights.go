package offline

import (
	"errors"
	"fmt"

	kro "github.com/flyball-io/flyball/api/kro/v1alpha1"
	"github.com/flyball-io/flyball/internal/composition/convention"
	"github.com/flyball-io/flyball/internal/composition/graph"
	"github.com/flyball-io/flyball/internal/composition/rights"
)

// Rights derives the least that serving the definitions needs.
func (l *Library) Rights(accounts convention.Accounts) (rights.Least, error) {
	var all []*kro.ResourceGraphDefinition
	for _, d := range l.Definitions {
		all = append(all, d.ResourceGraphDefinition)
	}
	least, err := rights.For(all, l, accounts)
	if errors.Is(err, graph.ErrNotServed) {
		err = fmt.Errorf("%w; add its CRD or definition to the input", err)
	}
	return least, err
}
