// Package intree maps the volume plugins that were once built into Kubernetes to the CSI drivers that replace them.
package intree

import (
	corev1 "k8s.io/api/core/v1"
	translation "k8s.io/csi-translation-lib"
	"k8s.io/klog/v2"
)

var translator = translation.New()

// Driver returns the CSI driver that replaces a plugin such as "kubernetes.io/aws-ebs", or "".
func Driver(plugin string) string {
	if !translator.IsMigratableIntreePluginByName(plugin) {
		return ""
	}
	driver, _ := translator.GetCSINameFromInTreeName(plugin)
	return driver
}

// DriverOf returns the CSI driver that replaces the volume's plugin, or "".
func DriverOf(pv *corev1.PersistentVolume) string {
	plugin, _ := translator.GetInTreePluginNameFromSpec(pv, nil) // It fails only if no driver does.
	return Driver(plugin)
}

// Volume returns the volume as its CSI driver sees it. A volume whose plugin no driver replaces is returned unchanged.
func Volume(pv *corev1.PersistentVolume) (*corev1.PersistentVolume, error) {
	if !translator.IsPVMigratable(pv) {
		return pv, nil
	}
	return translator.TranslateInTreePVToCSI(klog.Logger{}, pv)
}

// Inline returns a volume that is written into a pod as its CSI driver sees it, or nil if no driver replaces its plugin.
func Inline(v *corev1.Volume, namespace string) (*corev1.PersistentVolume, error) {
	if !translator.IsInlineMigratable(v) {
		return nil, nil
	}
	return translator.TranslateInTreeInlineVolumeToCSI(klog.Logger{}, v, namespace)
}
