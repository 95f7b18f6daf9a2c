package offline

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdvalidation "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// admitter treats a definition's instances as an API server would, with that server's own code.
type admitter struct {
	namespaced bool
	structure  *structural.Structural
	values     validation.SchemaValidator
	rules      *cel.Validator
}

// newAdmitter fails if an API server would refuse the CRD, which must have one version.
func newAdmitter(ctx context.Context, generated *apiextensionsv1.CustomResourceDefinition) (*admitter, error) {
	generated = generated.DeepCopy()
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(generated)
	var crd apiextensions.CustomResourceDefinition
	if err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(generated, &crd, nil); err != nil {
		return nil, err
	}
	if err := joined(crdvalidation.ValidateCustomResourceDefinition(ctx, &crd)); err != nil {
		return nil, err
	}
	schema := crd.Spec.Validation.OpenAPIV3Schema
	structure, err := structural.NewStructural(schema)
	if err != nil {
		return nil, err
	}
	values, _, err := validation.NewSchemaValidator(schema)
	return &admitter{crd.Spec.Scope == apiextensions.NamespaceScoped, structure, values, cel.NewValidator(structure, true, celconfig.PerCallLimit)}, err
}

// admit gives the instance its defaults, and checks it. As with kubectl, an unknown field is an error.
func (a *admitter) admit(ctx context.Context, instance *unstructured.Unstructured) error {
	delete(instance.Object, "status")
	_, _, unknown, err := objectmeta.GetObjectMetaWithOptions(instance.Object, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return err
	}
	unknown = append(unknown, pruning.PruneWithOptions(instance.Object, a.structure, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})...)
	defaulting.PruneNonNullableNullsWithoutDefaults(instance.Object, a.structure)
	defaulting.Default(instance.Object, a.structure)
	faults := slices.Concat(
		metavalidation.ValidateObjectMetaAccessor(instance, a.namespaced, metavalidation.NameIsDNSSubdomain, field.NewPath("metadata")),
		validation.ValidateCustomResource(nil, instance.Object, a.values),
		listtype.ValidateListSetsAndMaps(nil, a.structure, instance.Object),
	)
	for _, path := range unknown {
		faults = append(faults, field.Forbidden(field.NewPath(path), "unknown field"))
	}
	// Rules take the types for granted.
	if len(faults) == 0 {
		faults, _ = a.rules.Validate(ctx, nil, a.structure, instance.Object, nil, celconfig.RuntimeCELCostBudget)
	}
	return joined(faults)
}

// joined puts the faults in a stable order.
func joined(faults field.ErrorList) error {
	var lines []string
	for _, fault := range faults {
		lines = append(lines, fault.Error())
	}
	if len(lines) == 0 {
		return nil
	}
	slices.Sort(lines)
	return errors.New(strings.Join(lines, "; "))
}
