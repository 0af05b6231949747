"""
From a tariff to SQL
====================

Audit a health insurer's tariff, and repair it so that no illness lowers a price.
"""

import skmc

hie = skmc.datasets.load_rand_hie()
X = hie.data[["xage", "disea"]].assign(tariff=3.3 - 0.01 * hie.data["coins"])
visits, years = hie.target, hie.exposure
skmc.audit(X, visits, X["tariff"], subgroups=["xage", "disea"], exposure=years).plot()
model = skmc.MulticalibratedRegressor(
    score_column="tariff",
    loss="poisson",
    auditors="offsets",
    monotonic_cst={"disea": 1},
    random_state=0,
).fit(X, visits, exposure=years)

# %%
# The price is the tariff, times the base factor, times one factor for each column.
print(skmc.export.to_table(model)[["condition", "factor"]].round(4).to_string())

# %%
# The same table, as a query:
print(skmc.export.to_sql(model, "policies", name="price"))
