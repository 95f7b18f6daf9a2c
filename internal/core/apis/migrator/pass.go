package migrator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/discovery"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/loop"
	"github.com/flyball-io/flyball/internal/engine/rbac"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

const (
	pageSize, patchesAtOnce = 100, 8
	// discoveryLag is how long API servers are given to act on a change to a CRD.
	discoveryLag = 5 * time.Second
)

type stage int

const (
	unplanned stage = iota
	rewriting
	rewritten
)

// pass is one walk over a resource's objects.
type pass struct {
	env       *loop.Env
	migration types.UID
	target    schema.GroupResource

	stage     stage
	objects   kind.Trimmed[kind.Object]
	notBefore time.Time
	from      string
	// definition is the resource's CRD as it was when the walk began. It is nil if there is none, or once it has been told the outcome.
	definition *apiextensionsv1.CustomResourceDefinition
}

var errNotServed = errors.New("the cluster serves no such resource")

func rewritable(api discovery.API) bool { return api.Can(rbac.List, rbac.Patch) }

// plan readies the walk, and returns the resource's present version.
func (p *pass) plan(ctx context.Context) (version string, _ error) {
	served, err := p.env.Discovery.Refresh(ctx)
	if err != nil {
		return "", err
	}
	for gv, cause := range served.Failed {
		if gv.Group == p.target.Group {
			return "", fmt.Errorf("discover %s: %s", gv, cause)
		}
	}
	api, ok := served.Resource(p.target)
	switch {
	case !ok:
		return "", errNotServed
	case !rewritable(api):
		return "", hopeless{fmt.Errorf("%s cannot be listed and patched", p.target)}
	case p.env.Exclude.Has(api.Resource):
		return "", hopeless{fmt.Errorf("flyball's configuration excludes %s", p.target)}
	}
	p.objects, p.from = kind.Metadata(api.Resource), ""
	source := p.objects.Source()
	first, err := wire.ReadPage(ctx, p.env.Client.Conn.Collection(http.MethodGet, source, metav1.ListOptions{Limit: 1}).Timeout(time.Minute), source)
	if err != nil {
		return "", fmt.Errorf("list %s: %w", p.target, err)
	}
	return first.ResourceVersion, p.announce(ctx)
}

func (p *pass) rewritePage(ctx context.Context) error {
	api := client.For(p.env.Client, p.objects)
	page, err := api.Page(ctx, pageSize, p.from)
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) {
		// The server offers to go on in a newer snapshot, and whatever is new in that needs no rewriting.
		p.from = status.ErrStatus.Continue
		return nil
	}
	if apierrors.IsNotFound(err) {
		p.stage = unplanned
	}
	if err != nil {
		return fmt.Errorf("list %s: %w", p.target, err)
	}
	var patching errgroup.Group
	patching.SetLimit(patchesAtOnce)
	for _, obj := range page.Items {
		patching.Go(func() error { return rewrite(ctx, api, obj) })
	}
	if err := patching.Wait(); err != nil {
		return err
	}
	if p.from = page.Continue; p.from == "" {
		p.stage = rewritten
	}
	return nil
}

// rewrite sends a patch that changes nothing. The server stores the result only if its bytes differ from those stored.
func rewrite(ctx context.Context, api client.Objects[kind.Object], obj kind.Object) error {
	_, err := api.As(name).Patch(ctx, obj, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, obj.GetResourceVersion()))
	// A conflict means that someone else has stored it since. A bare 404 may mean that only this version of the API has gone.
	if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		return nil
	}
	err = fmt.Errorf("store %s again: %w", loop.KeyOf(obj), err)
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsMethodNotSupported(err) {
		return hopeless{err}
	}
	return err
}

func unlessRoutine(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return err
}
