"""Compiled routines that several compressors share."""
