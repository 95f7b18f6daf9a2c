package migrator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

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
	"github.com/flyball-io/flyball/internal/engine/reconcile"
	"github.com/flyball-io/flyball/internal/engine/wire"
)

const (
	pageSize      = 100
	patchesAtOnce = 8
	// discoveryLag is how long API servers are given to act on a change to a CRD.
	discoveryLag = 5 * time.Second
)

type stage int

const (
	unplanned stage = iota
	rewriting
	rewritten
)

// pass is a migration's progress through the objects of its resource.
type pass struct {
	env       *loop.Env
	migration types.UID
	target    schema.GroupResource

	stage     stage
	objects   kind.Trimmed[kind.Object]
	notBefore time.Time
	// continueToken leads to the next page of objects.
	continueToken string
	// definition is the resource's CRD as it was when the pass began. It is nil if there is none, or once the outcome is recorded on it.
	definition *apiextensionsv1.CustomResourceDefinition
}

var errNotServed = errors.New("the cluster serves no such resource")

func rewritable(api discovery.API) bool { return api.Can(rbac.List, rbac.Patch) }

// plan prepares the pass, and returns the present resourceVersion of the resource's list.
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
		return "", fatalError{fmt.Errorf("%s cannot be listed and patched", p.target)}
	case p.env.Exclude.Has(api.Resource):
		return "", fatalError{fmt.Errorf("flyball's configuration excludes %s", p.target)}
	}
	p.objects = kind.Metadata(api.Resource)
	p.continueToken = ""
	source := p.objects.Source()
	first, err := wire.ReadPage(ctx, p.env.Client.Conn.Collection(http.MethodGet, source, metav1.ListOptions{Limit: 1}).Timeout(time.Minute), source)
	if err != nil {
		return "", fmt.Errorf("list %s: %w", p.target, err)
	}
	return first.ResourceVersion, p.markDefinitionRunning(ctx)
}

func (p *pass) rewritePage(ctx context.Context) error {
	api := client.For(p.env.Client, p.objects)
	page, err := api.Page(ctx, pageSize, p.continueToken)
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) {
		// The server offers to go on in a newer snapshot, and whatever is new in that needs no rewriting.
		p.continueToken = status.ErrStatus.Continue
		return nil
	}
	if apierrors.IsNotFound(err) {
		p.stage = unplanned
	}
	if err != nil {
		return fmt.Errorf("list %s: %w", p.target, err)
	}
	failures := reconcile.FanOut(patchesAtOnce, page.Items, func(obj kind.Object) error { return rewrite(ctx, api, obj) })
	if len(failures) > 0 {
		return failures[0]
	}
	p.continueToken = page.Continue
	if page.Continue == "" {
		p.stage = rewritten
	}
	return nil
}

// rewrite sends a patch that changes nothing. The server stores the result only if its bytes differ from those stored.
func rewrite(ctx context.Context, api client.Objects[kind.Object], obj kind.Object) error {
	_, err := api.As(name).Patch(ctx, obj, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, obj.GetResourceVersion()))
	// A 404 with no Status in its body may mean that this version of the API has gone, and not the object.
	deleted := apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
	// A conflict means that someone else has stored the object since it was listed.
	if err == nil || deleted || apierrors.IsConflict(err) {
		return nil
	}
	err = fmt.Errorf("store %s again: %w", loop.KeyOf(obj), err)
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsMethodNotSupported(err) {
		return fatalError{err}
	}
	return err
}
