"""Own variables: columns of a clinical sheet that the user keeps, such as trial arm, site or eGFR."""
