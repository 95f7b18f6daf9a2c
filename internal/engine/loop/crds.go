package loop

import (
	"context"
	"encoding/json"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flyball-io/flyball/internal/engine/client"
	"github.com/flyball-io/flyball/internal/engine/kind"
	"github.com/flyball-io/flyball/internal/engine/rbac"
)

// installedLabel marks the CRDs that flyball installed. It upgrades no others: they belong to a chart or an incumbent.
const installedLabel = "flyball.io/installed"

// CRDs returns the definitions that the slice's controllers need, each once, ready to apply.
func (s Slice) CRDs() []*apiextensionsv1.CustomResourceDefinition {
	var crds []*apiextensionsv1.CustomResourceDefinition
	seen := map[string]bool{}
	for _, c := range s.Controllers {
		if c.CRDs == nil {
			continue
		}
		for _, crd := range c.CRDs() {
			if !seen[crd.Name] {
				seen[crd.Name] = true
				crd = crd.DeepCopy()
				crd.SetGroupVersionKind(kind.CustomResourceDefinition.Source().GroupVersionKind())
				metav1.SetMetaDataLabel(&crd.ObjectMeta, installedLabel, "true")
				apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(crd)
				crd.Status = apiextensionsv1.CustomResourceDefinitionStatus{}
				crds = append(crds, crd)
			}
		}
	}
	return crds
}

// installRights go by name, which works for creating too because the CRDs are applied.
func (s Slice) installRights() []rbac.Right {
	var rights []rbac.Right
	for _, crd := range s.CRDs() {
		rights = append(rights, rbac.May(kind.CustomResourceDefinition, rbac.Get, rbac.Create, rbac.Patch).Named(crd.Name))
	}
	return rights
}

// InstallCRDs creates the CRDs that are missing, and brings up to date those that flyball installed.
func (e *Engine) InstallCRDs(ctx context.Context) error {
	api := client.For(client.New(client.Options{Conn: e.home.conn, Controller: "installer"}), kind.CustomResourceDefinition)
	for _, crd := range e.CRDs() {
		if err := e.installCRD(ctx, api, crd); err != nil {
			return fmt.Errorf("install CRD %s: %w", crd.Name, err)
		}
	}
	return nil
}

func (e *Engine) installCRD(ctx context.Context, api client.Objects[*apiextensionsv1.CustomResourceDefinition], crd *apiextensionsv1.CustomResourceDefinition) error {
	live, err := api.Get(ctx, "", crd.Name)
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return err
	case live.Labels[installedLabel] == "", equality.Semantic.DeepEqual(live.Spec, crd.Spec):
		return nil
	}
	config, err := json.Marshal(crd)
	if err != nil {
		return err
	}
	if _, err := api.Apply(ctx, crd, "flyball", config); err != nil {
		return err
	}
	e.Log.Info("installed a CRD", "name", crd.Name)
	return nil
}
