"""What cached vectors show about the images themselves: doubtful labels, duplicates and neighbours."""
